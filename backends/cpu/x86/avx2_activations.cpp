#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/x86/avx2_vectors.h"
#include "backends/cpu/x86/kernel_sets.h"

// On x86 the compiler schedules only if asked to, and other kernels would then spill.
namespace kvant::core::cpu {

Count avx2_activation(UnaryOp op, const float* input, float* output, Count count) {
  return interleave_activation<Avx2Vectors>(op, input, output, count);
}

Count avx2_exps(float largest, float beta, const float* input, float* output, Count count) {
  return interleave_exps<Avx2Vectors>(largest, beta, input, output, count);
}

}  // namespace kvant::core::cpu
