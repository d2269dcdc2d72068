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
  for (; at + V::lanes <= count; at += V::lanes) best = max(best, load<F32>(floats + at));
  if (at < count) best = max(best, first_lanes<V>(load<F32>(floats + at), count - at, best));
  return largest_lane<V>(best);
}

// The functions that networks spend time in each get a vector loop; the rest share a scalar one.
inline constexpr UnaryOp vector_functions[] = {
    UnaryOp::clamp,    UnaryOp::leaky_relu, UnaryOp::sigmoid,
    UnaryOp::tanh,     UnaryOp::gelu,       UnaryOp::gelu_tanh,
    UnaryOp::silu,     UnaryOp::hard_swish, UnaryOp::hard_sigmoid,
    UnaryOp::elu,      UnaryOp::erf,        UnaryOp::exp,
    UnaryOp::log,      UnaryOp::sqrt,       UnaryOp::rsqrt,
    UnaryOp::square,   UnaryOp::abs,        UnaryOp::negate,
    UnaryOp::softplus, UnaryOp::mish,       UnaryOp::thresholded_relu,
    UnaryOp::sin};

template <class V, std::size_t Index = 0>
KVANT_FUNCTOR void unary_from(UnaryFunction function, const float* input, float* output,
                              Count count) {
  if constexpr (Index == sizeof vector_functions) {
    apply_to_each(function, input, output, count);
  } else if (function.op == vector_functions[Index]) {
    const auto fixed = [&](float x) KVANT_INLINE_LAMBDA {
      return UnaryFunction{vector_functions[Index], function.alpha, function.beta}(x);
    };
    map_blocks<V>(output, count, fixed, input);
  } else {
    unary_from<V, Index + 1>(function, input, output, count);
  }
}

template <class V>
void unary_floats(UnaryFunction function, const float* input, float* output, Count count) {
  unary_from<V>(function, input, output, count);
}

// What `math::pow` gives, by shorter series; or NaN if their error could change that.
KVANT_FUNCTOR float quick_power(float x, float y) {
  const auto bits = bit_cast<std::uint32_t>(magnitude(x)) + 0x004afb0dU;
  const double fraction = bit_cast<float>((bits & 0x7fffffU) + 0x3f3504f3U);
  const double s = (fraction - 1) / (fraction + 1);
  const double z = s * s;
  const double z2 = z * z;
  const double series = ((2 + z * (2.0 / 3)) + z2 * (2.0 / 5 + z * (2.0 / 7))) +
                        z2 * z2 * ((2.0 / 9 + z * (2.0 / 11)) + z2 * (2.0 / 13 + z * (2.0 / 15)));
  const double exponent =
      (series * s * (1 / math::ln2) + (static_cast<std::int32_t>(bits >> 23) - 127)) * y;
  const double shifted = exponent + (0x1.8p52 + 1023);
  const double r = (exponent - (shifted - (0x1.8p52 + 1023))) * math::ln2;
  const double r2 = r * r;
  const double tail = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)) +
                      r2 * r2 * (1.0 / 40320 + r * (1.0 / 362880));
  const double power = ((1 + r) + r2 * (0.5 + r * (1.0 / 6)) + r2 * r2 * tail) *
                       bit_cast<double>(bit_cast<std::uint64_t>(shifted) << 52);
  const auto low = static_cast<float>(power * (1 - 1e-10));
  const float halved = y * 0.5F;
  const bool is_whole = (y + 0x1.8p23F) - 0x1.8p23F == y;
  const bool is_odd = is_whole & ((halved + 0x1.8p23F) - 0x1.8p23F != halved);
  const bool is_sure = (low == static_cast<float>(power * (1 + 1e-10))) & (magnitude(y) <= 256) &
                       (magnitude(static_cast<float>(exponent)) < 160) &
                       (magnitude(x) >= 0x1p-126F) & (magnitude(x) < infinity) &
                       ((x > 0) | is_whole);
  return is_sure ? (is_odd ? with_sign_of(low, x) : low) : not_a_number();
}

template <class V>
KVANT_FUNCTOR void powers(FloatRange clamp, const float* a, const float* b, float* output,
                          Count count) {
  constexpr Count block = 64;
  for (Count first = 0; first < count; first += block) {
    const Count size = min(block, count - first);
    float results[block];
    map_blocks<V>(
        results, size, [](float x, float y) KVANT_INLINE_LAMBDA { return quick_power(x, y); },
        a + first, b + first);
#pragma GCC unroll 1
    for (Count i = 0; i < size; ++i) {
      const float power = is_nan(results[i]) ? math::pow(a[first + i], b[first + i]) : results[i];
      output[first + i] = clamped(power, clamp.lowest, clamp.highest);
    }
  }
}

// The operations after `power` do not vectorize.
template <class V, int Op = 0>
KVANT_FUNCTOR void binary_from(BinaryOp op, FloatRange clamp, const float* a, const float* b,
                               float* output, Count count) {
  if constexpr (static_cast<BinaryOp>(Op) == BinaryOp::power) {
    if (op == BinaryOp::power) return powers<V>(clamp, a, b, output, count);
    for (Count i = 0; i < count; ++i)
      output[i] = clamped(apply(op, a[i], b[i]), clamp.lowest, clamp.highest);
  } else if (op == static_cast<BinaryOp>(Op)) {
    const auto fixed = [&](float x, float y) KVANT_INLINE_LAMBDA {
      return clamped(apply(static_cast<BinaryOp>(Op), x, y), clamp.lowest, clamp.highest);
    };
    map_blocks<V>(output, count, fixed, a, b);
  } else {
    binary_from<V, Op + 1>(op, clamp, a, b, output, count);
  }
}

template <class V>
void binary_floats(BinaryOp op, FloatRange clamp, const float* a, const float* b, float* output,
                   Count count) {
  binary_from<V>(op, clamp, a, b, output, count);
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

// Each stage does many lines before the next begins, so that one line's latency hides another's.
template <class V>
void softmax_rows(float beta, const float* input, float* scratch, float* output, Count lines,
                  Count length) {
  using F32 = typename V::F32;
  constexpr Count together = 16;
  for (; lines > 0; lines -= together, input += together * length, scratch += together * length,
                    output += together * length) {
    const Count count = min(lines, together);
    const auto for_each_vector = [&](const float* from, float* to,
                                     const auto& function) KVANT_INLINE_LAMBDA {
      for (Count i = 0; i < count; ++i) {
        for (Count at = 0; at < length; at += V::lanes) {
          store_up_to<V>(to + i * length + at, function(load<F32>(from + i * length + at), i),
                         (length - at) * 4);
        }
      }
    };
    float by_line[together];
    for (Count i = 0; i < count; ++i)
      by_line[i] = largest_real<V>(input + i * length, length) + 0.0F;
    for_each_vector(input, scratch,
                    [&](F32 x, Count i) KVANT_INLINE_LAMBDA { return (x - by_line[i]) * beta; });
    map_blocks<V>(
        scratch, count * length,
        [](float x) KVANT_INLINE_LAMBDA { return math::exp_of_negative(x); }, scratch);
    for (Count i = 0; i < count; ++i) by_line[i] = 1 / sum_floats<V>(scratch + i * length, length);
    for_each_vector(scratch, output,
                    [&](F32 e, Count i) KVANT_INLINE_LAMBDA { return e * by_line[i]; });
  }
}

template <class V>
void normalize_floats(const float* input, float mean, float factor, const float* gain,
                      const float* shift, float* output, Count count) {
  using F32 = typename V::F32;
  for (Count at = 0; at < count; at += V::lanes) {
    F32 y = (load<F32>(input + at) - mean) * factor;
    if (gain != nullptr) y *= load<F32>(gain + at);
    if (shift != nullptr) y += load<F32>(shift + at);
    store_up_to<V>(output + at, y, (count - at) * 4);
  }
}

template <class V>
void log_softmax(float beta, const float* input, float* scratch, float* output, Count length) {
  const float largest = largest_real<V>(input, length) + 0.0F;
  normalize_floats<V>(input, largest, beta, nullptr, nullptr, output, length);
  map_blocks<V>(
      scratch, length, [](float x) KVANT_INLINE_LAMBDA { return math::exp_of_negative(x); },
      output);
  normalize_floats<V>(output, math::log(sum_floats<V>(scratch, length)), 1, nullptr, nullptr,
                      output, length);
}

}  // namespace kvant::core::cpu
