#pragma once

#include "backends/cpu/gemm/integer_problem.h"

namespace kvant::core::cpu {

// Where there are too few columns to fill a vector, computes several neighbouring pixels as the
// columns of one wider window, whose extra weights are zero. The output's bytes are the same.
// Returns how many pixels became one.
std::int64_t fold_pixels(IntegerProblem& problem, const GemmKernels& kernels);

}  // namespace kvant::core::cpu
