#pragma once

#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/packing.h"

namespace kvant::core::cpu {

// Whether tiles of this side keep the transformed weights within int16, and every sum exact.
bool fits_winograd(const IntegerProblem& problem, int tile);

// Each panel is (tile + 2)^2 panels of int16, one for each transformed term.
PackedPanels pack_winograd(const IntegerProblem& problem, int tile, const GemmKernels& kernels,
                           const std::vector<Panel>& panels, WeightCache& cache);

}  // namespace kvant::core::cpu
