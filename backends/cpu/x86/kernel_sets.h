#pragma once

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

void add_avx2_kernels(MicroKernels& kernels);
// Does what it can of `MicroKernels::unary`, and returns how many elements that was.
Count apply_avx2_activation(UnaryOp op, const float* input, float* output, Count count);
void add_avxvnni_kernels(MicroKernels& kernels);
void add_avx512vnni_kernels(MicroKernels& kernels);
void add_avx512vbmi_kernels(MicroKernels& kernels);

}  // namespace kvant::core::cpu
