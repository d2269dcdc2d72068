#include "backends/cpu/peak.h"

#include <chrono>

namespace kvant::core::cpu {

double measure_integer_peak(const MicroKernels& kernels) {
  double best = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const auto work = static_cast<double>(kernels.integer_peak(200'000));
    best =
        max(best,
            work / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace kvant::core::cpu
