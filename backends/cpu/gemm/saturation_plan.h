#pragma once

#include "backends/cpu/checked_kernels.h"

namespace kvant::core::cpu {

// Chooses how to check a row tile that `panels` will multiply, from a survey of it. Sets
// `saturation_check`, `level`, `pitch` and `most_outliers`, or returns false if the row tile is
// better not checked. The choice changes only the time that the product takes.
bool plan_saturation_check(CheckedRows& rows, const CheckedKernels& kernels, std::int64_t panels);

// Past this many outliers, it is quicker to do without the saturation check.
Count most_outliers(std::int64_t rows, std::int64_t depth, std::int64_t panels);

}  // namespace kvant::core::cpu
