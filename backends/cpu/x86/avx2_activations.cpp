#include "backends/cpu/x86/kernel_sets.h"

// Each of these functions is one long chain of dependent instructions, which fills the processor's
// scheduler before the next vector's begins. So this file alone has the compiler interleave
// several.
namespace kvant::core::cpu {
namespace {

template <UnaryOp Op>
Count interleaved(const float* input, float* output, Count count) {
  constexpr Count lanes = 8;
  constexpr Count ways = 4;
  Count first = 0;
  for (; first + ways * lanes <= count; first += ways * lanes) {
#pragma GCC ivdep
    for (Count i = first; i < first + lanes; ++i) {
      float results[ways];
#pragma GCC unroll 4
      for (Count way = 0; way < ways; ++way)
        results[way] = UnaryFunction{Op}(input[i + way * lanes]);
#pragma GCC unroll 4
      for (Count way = 0; way < ways; ++way) output[i + way * lanes] = results[way];
    }
  }
  return first;
}

}  // namespace

Count apply_avx2_activation(UnaryOp op, const float* input, float* output, Count count) {
  if (op == UnaryOp::gelu) return interleaved<UnaryOp::gelu>(input, output, count);
  if (op == UnaryOp::gelu_tanh) return interleaved<UnaryOp::gelu_tanh>(input, output, count);
  if (op == UnaryOp::silu) return interleaved<UnaryOp::silu>(input, output, count);
  return 0;
}

}  // namespace kvant::core::cpu
