#pragma once

#include "backends/cpu/kernels/vectors.h"

// Each of these functions is one long chain of dependent instructions, which fills the processor's
// scheduler before the next vector's begins. So several are interleaved, by a compiler that
// schedules. Each returns how many elements it has done, and `output` may be `input`.
namespace kvant::core::cpu {

template <class V, class Function>
KVANT_FUNCTOR Count map_interleaved(const float* input, float* output, Count count,
                                    const Function& function) {
  constexpr Count lanes = V::lanes;
  constexpr Count ways = V::interleaved_vectors;
  Count first = 0;
  for (; first + ways * lanes <= count; first += ways * lanes) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (Count i = first; i < first + lanes; ++i) {
      float results[ways];
      KVANT_UNROLLED for (Count way = 0; way < ways; ++way) results[way] =
          function(input[i + way * lanes]);
      KVANT_UNROLLED for (Count way = 0; way < ways; ++way) output[i + way * lanes] = results[way];
    }
  }
  return first;
}

inline constexpr UnaryOp long_activations[] = {UnaryOp::gelu, UnaryOp::gelu_tanh, UnaryOp::silu,
                                               UnaryOp::sigmoid, UnaryOp::tanh};

template <class V, std::size_t Index = 0>
KVANT_FUNCTOR Count interleave_activation(UnaryOp op, const float* input, float* output,
                                          Count count) {
  if constexpr (Index == sizeof long_activations) {
    return 0;
  } else if (op == long_activations[Index]) {
    return map_interleaved<V>(input, output, count, [](float x) KVANT_INLINE_LAMBDA {
      return UnaryFunction{long_activations[Index]}(x);
    });
  } else {
    return interleave_activation<V, Index + 1>(op, input, output, count);
  }
}

// e^((x - largest) * beta), as in a softmax.
template <class V>
KVANT_FUNCTOR Count interleave_exps(float largest, float beta, const float* input, float* output,
                                    Count count) {
  return map_interleaved<V>(input, output, count, [=](float x) KVANT_INLINE_LAMBDA {
    return math::exp_of_negative((x - largest) * beta);
  });
}

}  // namespace kvant::core::cpu
