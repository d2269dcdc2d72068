#pragma once

#include "runtime/runner.h"

namespace kvant::core {

inline constexpr std::size_t max_profiled_runs = 1000;

struct LayerProfile {
  std::string name;
  std::string kernel;
  std::string shapes;
  double seconds = 0;  // the median
  std::int64_t multiply_accumulates = 0;
};

// Runs the model on the inputs that it has. Layers that did nothing are left out.
std::vector<LayerProfile> profile_layers(Runner& runner, std::size_t runs);

// Integer multiply-accumulates a second of all threads, measured now; 0 unless it is on the CPU.
double measure_peak(const Runner& runner);

}  // namespace kvant::core
