#pragma once

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

// Integer multiply-accumulates a second on this thread, from the kernels' own multiply instructions
// with no loads or stores. Takes a few hundredths of a second.
double measure_integer_peak(const MicroKernels& kernels);

}  // namespace kvant::core::cpu
