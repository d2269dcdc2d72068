#pragma once

#include "backends/backend.h"
#include "runtime/settings.h"

namespace kvant::core {

struct BackendStatus {
  std::string name;
  bool available = false;
  std::string detail;  // what it runs on, or why it cannot
};

std::vector<BackendStatus> list_backends(const Settings& settings);

// The backend that `settings` names, then those that take what it does not claim.
Backends make_backends(const Settings& settings, const Graph& graph,
                       std::shared_ptr<WeightCache> weights);
// The same, after `use_settings` has completed them.
Backends choose_backends(const Settings& settings, const Graph& graph,
                         std::shared_ptr<WeightCache> weights);

}  // namespace kvant::core
