#pragma once

#include "backends/cpu/checked_kernels.h"

namespace kvant::core::cpu {

// Chooses how to screen a band that `panels` will multiply, from a survey of it. Sets `screening`,
// `level`, `pitch` and `most_outliers`, or returns false if the band is better not screened. The
// choice changes only the time that the product takes.
bool plan_screening(ScreenedRows& rows, const ScreeningKernels& kernels, std::int64_t panels);

// Past this many outliers, it is quicker to do without screening.
Count most_outliers(std::int64_t rows, std::int64_t depth, std::int64_t panels);

}  // namespace kvant::core::cpu
