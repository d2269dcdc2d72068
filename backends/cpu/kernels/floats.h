#pragma once

#include "backends/cpu/kernels/vectors.h"
#include "base/sanitizer.h"
#include "tensor/summation.h"
#include "tensor/unary_array.h"

// Work on floats. The functors of tensor/ are scalar, and are vectorized by the compiler.
namespace kvant::core::cpu {

// output[i] = function(inputs[i]...), in whole blocks, so that even the tail is vector code. Each
// block is read before it is written, so the output may be an input.
template <class V, class Output, class Function, class... Inputs>
KVANT_FUNCTOR void map_blocks(Output* output, Count count, const Function& function,
                              const Inputs*... inputs) {
  constexpr Count vector = sizeof(typename V::U8);
  constexpr Count size = sizeof(Output);
  constexpr Count block = 16;
  if constexpr (under_thread_sanitizer) {
    for (Count i = 0; i < count; ++i) output[i] = function(inputs[i]...);
    return;
  }
  Output tail[64 / size];
  for (Count first = 0; first < count; first += block) {
    Output* target = first + block <= count ? output + first : tail;
#pragma GCC ivdep
#pragma GCC unroll 1
    for (Count i = 0; i < block; ++i) target[i] = function(inputs[first + i]...);
  }
  const Count whole = count / block * block;
  for (Count at = 0; at < (count - whole) * size; at += vector) {
    store_up_to<V>(output + whole + at / size, load<typename V::U8>(tail + at / size),
                   (count - whole) * size - at);
  }
}

template <class V>
void dequantize_codes(DType dtype, Dequantize function, const void* codes, float* floats,
                      Count count) {
  const auto real = [function](std::int32_t code) KVANT_INLINE_LAMBDA { return function(code); };
  if (dtype == DType::int16)
    return map_blocks<V>(floats, count, real, static_cast<const std::int16_t*>(codes));
  if (dtype == DType::uint16)
    return map_blocks<V>(floats, count, real, static_cast<const std::uint16_t*>(codes));
  const auto* halves = static_cast<const std::uint16_t*>(codes);
  if (dtype == DType::float16)
    return map_blocks<V>(
        floats, count, [](std::uint16_t x) KVANT_INLINE_LAMBDA { return widen_half(x); }, halves);
  if (dtype == DType::bfloat16)
    return map_blocks<V>(
        floats, count, [](std::uint16_t x) KVANT_INLINE_LAMBDA { return widen_bfloat(x); }, halves);
  const std::int32_t flip = flip_to_unsigned(dtype);
  for (Count at = 0; at < count; at += V::lanes) {
    const auto centred = (V::widen(static_cast<const std::uint8_t*>(codes) + at) ^ flip) -
                         (function.zero_point + flip);
    store_up_to<V>(floats + at, to_floats<V>(centred) * function.scale, (count - at) * 4);
  }
}

template <class V>
void quantize_floats(DType dtype, const Quantize& given, const float* floats, void* codes,
                     Count count) {
  using F32 = typename V::F32;
  auto* halves = static_cast<std::uint16_t*>(codes);
  if (dtype == DType::float16)
    return map_blocks<V>(
        halves, count, [](float x) KVANT_INLINE_LAMBDA { return narrow_to_half(x); }, floats);
  if (dtype == DType::bfloat16)
    return map_blocks<V>(
        halves, count, [](float x) KVANT_INLINE_LAMBDA { return narrow_to_bfloat(x); }, floats);
  const Quantize function = given;
  const NarrowRounding rounding = NarrowRounding::of(function.rounding);
  if (dtype == DType::int16 || dtype == DType::uint16) {
    const auto code = [&](float real) KVANT_INLINE_LAMBDA {
      return static_cast<std::uint16_t>(rounding(real / function.scale));
    };
    return map_blocks<V>(static_cast<std::uint16_t*>(codes), count, code, floats);
  }
  const typename V::Narrowing narrow(ByteCodes::of(dtype, function.rounding));
  write_codes<V>(narrow, static_cast<std::uint8_t*>(codes), count,
                 [&](Count at) KVANT_INLINE_LAMBDA {
                   const F32 steps = load<F32>(floats + at) / function.scale;
                   if constexpr (requires { V::narrows_any_float; }) return steps;
                   // Only NaN fails the comparison.
                   return clamp_floats<V>(steps <= infinity ? steps : F32{}, -512, 512);
                 });
}

// Keeps the lanes of `x` that lie before element `count`, and takes the rest from `other`.
template <class V>
KVANT_FUNCTOR typename V::F32 first_lanes(typename V::F32 x, Count count, typename V::F32 other) {
  constexpr std::int32_t places[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<typename V::I32>(places) < static_cast<std::int32_t>(count) ? x : other;
}

// Ordered as integers, floats need no reduction of their own. The mapping is its own inverse.
template <class V>
KVANT_FUNCTOR float largest_lane(typename V::F32 x) {
  const auto ordered = [](auto bits)
                           KVANT_INLINE_LAMBDA { return bits ^ ((bits >> 31) & INT32_MAX); };
  return bit_cast<float>(ordered(V::largest(ordered(bit_cast<typename V::I32>(x)))));
}

template <class V>
FloatRange widen_range(FloatRange range, const float* floats, Count count) {
  using F32 = typename V::F32;
  constexpr int ways = 4;
  F32 lowest[ways];
  F32 highest[ways];
  KVANT_UNROLLED for (int i = 0; i < ways; ++i) {
    lowest[i] = splat<F32>(range.lowest);
    highest[i] = splat<F32>(range.highest);
  }
  const auto take = [&](int way, F32 low, F32 high) KVANT_INLINE_LAMBDA {
    lowest[way] = min(lowest[way], low);
    highest[way] = max(highest[way], high);
  };
  Count at = 0;
  for (; at + ways * V::lanes <= count; at += ways * V::lanes) {
    KVANT_UNROLLED for (int i = 0; i < ways; ++i)
        take(i, load<F32>(floats + at + i * V::lanes), load<F32>(floats + at + i * V::lanes));
  }
  for (; at < count; at += V::lanes) {
    const auto x = load<F32>(floats + at);
    take(0, first_lanes<V>(x, count - at, lowest[0]), first_lanes<V>(x, count - at, highest[0]));
  }
  KVANT_UNROLLED for (int i = 1; i < ways; ++i) take(0, lowest[i], highest[i]);
  return {-largest_lane<V>(-lowest[0]), largest_lane<V>(highest[0])};
}

// Of those that are not NaN.
template <class V>
KVANT_FUNCTOR float largest_real(const float* floats, Count count) {
  using F32 = typename V::F32;
  auto best = splat<F32>(-infinity);
  Count at = 0;
  for (; at + 4 * V::lanes <= count; at += 4 * V::lanes) {
    F32 four = splat<F32>(-infinity);
    KVANT_UNROLLED for (Count i = 0; i < 4; ++i) four =
        max(four, load<F32>(floats + at + i * V::lanes));
    best = max(best, four);
  }
  for (; at + V::lanes <= count; at += V::lanes) best = max(best, load<F32>(floats + at));
  if (at < count) best = max(best, first_lanes<V>(load<F32>(floats + at), count - at, best));
  return largest_lane<V>(best);
}

// These each get a vector loop; the hyperbolic rest share a scalar one.
inline constexpr UnaryOp vector_functions[] = {
    UnaryOp::clamp,      UnaryOp::leaky_relu, UnaryOp::sigmoid,
    UnaryOp::tanh,       UnaryOp::gelu,       UnaryOp::gelu_tanh,
    UnaryOp::silu,       UnaryOp::hard_swish, UnaryOp::hard_sigmoid,
    UnaryOp::elu,        UnaryOp::erf,        UnaryOp::exp,
    UnaryOp::log,        UnaryOp::sqrt,       UnaryOp::rsqrt,
    UnaryOp::square,     UnaryOp::abs,        UnaryOp::negate,
    UnaryOp::softplus,   UnaryOp::mish,       UnaryOp::thresholded_relu,
    UnaryOp::sin,        UnaryOp::cos,        UnaryOp::floor,
    UnaryOp::ceil,       UnaryOp::round,      UnaryOp::sign,
    UnaryOp::reciprocal, UnaryOp::softsign,   UnaryOp::celu,
    UnaryOp::atan,       UnaryOp::asin,       UnaryOp::acos};
// A set that keeps small takes only the first, which networks spend their time in.
template <class V>
inline constexpr std::size_t vector_function_count =
    requires { V::keeps_small; } ? 15 : sizeof vector_functions;

// Apart, or the compiler would take the last of so many cases for too rare to vectorize.
template <class V, UnaryOp Op>
[[gnu::noinline]] void map_function(UnaryFunction function, const float* input, float* output,
                                    Count count) {
  map_blocks<V>(
      output, count,
      [=](float x)
          KVANT_INLINE_LAMBDA { return UnaryFunction{Op, function.alpha, function.beta}(x); },
      input);
}

template <class V, std::size_t Index = 0>
KVANT_FUNCTOR void unary_from(UnaryFunction function, const float* input, float* output,
                              Count count) {
  if constexpr (Index == vector_function_count<V>) {
    apply_to_each(function, input, output, count);
  } else if (function.op == vector_functions[Index]) {
    map_function<V, vector_functions[Index]>(function, input, output, count);
  } else {
    unary_from<V, Index + 1>(function, input, output, count);
  }
}

template <class V>
void unary_floats(UnaryFunction function, const float* input, float* output, Count count) {
  Count done = 0;
  if constexpr (requires { V::interleaved_activation; })
    done = V::interleaved_activation(function.op, input, output, count);
  unary_from<V>(function, input + done, output + done, count - done);
}

// `ordered_sum` of `term(vector of the input)`.
template <class V, class Term>
KVANT_FUNCTOR float ordered_vector_sum(const float* input, Count count, const Term& term) {
  using F32 = typename V::F32;
  constexpr int vectors = sum_lanes / V::lanes;
  using Lanes = SideBySide<F32, vectors>;
  const auto sums = blocked_sum<Lanes>([&](const auto& add) KVANT_INLINE_LAMBDA {
    Lanes terms;
    Count at = 0;
    for (; at + sum_lanes <= count; at += sum_lanes) {
      KVANT_UNROLLED for (int v = 0; v < vectors; ++v) terms.at[v] =
          term(load<F32>(input + at + v * V::lanes));
      add(terms);
    }
    if (at == count) return;
    KVANT_UNROLLED for (int v = 0; v < vectors; ++v) {
      terms.at[v] = first_lanes<V>(term(load<F32>(input + at + v * V::lanes)),
                                   count - at - v * V::lanes, F32{});
    }
    add(terms);
  });
  using Quad = float __attribute__((vector_size(16)));
  Quad quads[4];
  memcpy(quads, sums.at, sizeof quads);
  const Quad folded = (quads[0] + quads[2]) + (quads[1] + quads[3]);
  return (folded[0] + folded[2]) + (folded[1] + folded[3]);
}

template <class V>
float sum_floats(const float* input, Count count) {
  return ordered_vector_sum<V>(input, count,
                               [](typename V::F32 x) KVANT_INLINE_LAMBDA { return x; });
}

template <class V>
float sum_of_squares(const float* input, float centre, Count count) {
  return ordered_vector_sum<V>(input, count, [centre](typename V::F32 x) KVANT_INLINE_LAMBDA {
    return (x - centre) * (x - centre);
  });
}

template <class V>
void scale_wide_sums(const WideScaling& columns, const std::int32_t* highs, void* lows,
                     Count count) {
  const auto scaled = [](std::int32_t high, float low, double integer_bias, float multiplier,
                         float bias) KVANT_INLINE_LAMBDA {
    const double sum = high * 256.0 + bit_cast<std::int32_t>(low) + integer_bias;
    return scale_sum(static_cast<float>(sum), multiplier, bias);
  };
  map_blocks<V>(static_cast<float*>(lows), count, scaled, highs, static_cast<const float*>(lows),
                columns.integer_bias, columns.multiplier, columns.bias);
}

}  // namespace kvant::core::cpu
