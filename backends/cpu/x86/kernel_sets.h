#pragma once

#include "backends/cpu/micro_kernels.h"

namespace kvant::core::cpu {

extern const KernelSet avx2_kernels;
extern const KernelSet avxvnni_kernels;
extern const KernelSet avx512vnni_kernels;
extern const KernelSet avx512vbmi_kernels;

// See kernels/activations.h.
Count avx2_activation(UnaryOp op, const float* input, float* output, Count count);
Count avx2_exps(float largest, float beta, const float* input, float* output, Count count);

}  // namespace kvant::core::cpu
