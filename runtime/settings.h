#pragma once

#include <optional>
#include <string>

namespace kvant::core {

// How to run a model. What is left unset is chosen for this machine.
struct Settings {
  std::string backend;  // auto, cpu or reference
  std::string isa;
  int threads = 0;
  std::optional<bool> use_blas;  // for models with no quantized weights
};

}  // namespace kvant::core
