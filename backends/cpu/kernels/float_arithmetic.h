#pragma once

#include "backends/cpu/kernels/floats.h"

// Functions of two floats.
namespace kvant::core::cpu {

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

// The same for the exponent 3.
KVANT_FUNCTOR float quick_cube(float x) {
  const double cube = double{x} * x * x;
  const auto low = static_cast<float>(cube * (1 - 1e-10));
  return low == static_cast<float>(cube * (1 + 1e-10)) ? low : not_a_number();
}

template <class V>
KVANT_FUNCTOR void powers(FloatRange clamp, const float* a, const float* b, float* output,
                          Count count) {
  constexpr Count block = 64;
  for (Count first = 0; first < count; first += block) {
    const Count size = min(block, count - first);
    float results[block] = {};
    int other_exponents = 0;
#pragma GCC unroll 1
    for (Count i = 0; i < size; ++i) other_exponents |= b[first + i] != 3 ? -1 : 0;
    if (other_exponents == 0) {
      map_blocks<V>(
          results, size, [](float x) KVANT_INLINE_LAMBDA { return quick_cube(x); }, a + first);
    } else {
      map_blocks<V>(
          results, size, [](float x, float y) KVANT_INLINE_LAMBDA { return quick_power(x, y); },
          a + first, b + first);
    }
    const Count doubtful = is_nan(sum_floats<V>(results, size)) ? size : 0;
#pragma GCC unroll 1
    for (Count i = 0; i < doubtful; ++i) {
      if (is_nan(results[i])) results[i] = math::pow(a[first + i], b[first + i]);
    }
    unary_floats<V>({UnaryOp::clamp, clamp.lowest, clamp.highest}, results, output + first, size);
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

}  // namespace kvant::core::cpu
