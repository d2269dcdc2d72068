#pragma once

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

extern const KernelSet avx2_kernels;
// Does what it can of `MicroKernels::unary`, and returns how many elements that was.
Count apply_avx2_activation(UnaryOp op, const float* input, float* output, Count count);
extern const KernelSet avxvnni_kernels;
extern const KernelSet avx512vnni_kernels;
extern const KernelSet avx512vbmi_kernels;

}  // namespace kvant::core::cpu
