#pragma once

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

extern const KernelSet neon_kernels;
// Only in 64-bit builds.
extern const KernelSet dotprod_kernels;
extern const KernelSet i8mm_kernels;

}  // namespace kvant::core::cpu
