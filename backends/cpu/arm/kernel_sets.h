#pragma once

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

void add_neon_kernels(MicroKernels& kernels);
// Only in 64-bit builds.
void add_dotprod_kernels(MicroKernels& kernels);
void add_i8mm_kernels(MicroKernels& kernels);

}  // namespace kvant::core::cpu
