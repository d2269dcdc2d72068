#pragma once

#include "tensor/scalar.h"

// Our own elementary functions, since the C library's differ between machines. They use only
// correctly rounded operations, and those on floats have no branches, so that loops vectorize.
namespace kvant::core::math {

// Highest power first.
template <class... Rest>
KVANT_FUNCTOR float polynomial(float x, float sum, Rest... rest) {
  ((sum = sum * x + rest), ...);
  return sum;
}

KVANT_FUNCTOR float power_of_two(std::int32_t exponent) {
  return bit_cast<float>(static_cast<std::uint32_t>(exponent + 127) << 23);
}

// ln 2 in two parts; the first is short, so that its multiples are exact.
inline constexpr float ln2_head = 0x1.62e4p-1F;
inline constexpr float ln2_tail = 0x1.7f7d1cp-20F;

// e^x = fraction * 2^exponent
struct SplitExp {
  float fraction;
  std::int32_t exponent;
};

KVANT_FUNCTOR SplitExp split_exp(float x) {
  const float shifted = x * 1.44269504F + 0x1.8p23F;
  const float whole = shifted - 0x1.8p23F;
  const float r = (x - whole * ln2_head) - whole * ln2_tail;
  return {polynomial(r, 0.00139426654F, 0.0083664302F, 0.0416663183F, 0.1666654F, 0.5F, 1.0F, 1.0F),
          static_cast<std::int32_t>(bit_cast<std::uint32_t>(shifted) - 0x4b400000U)};
}

KVANT_FUNCTOR float exp(float x) {
  const SplitExp split = split_exp(clamped(x, -104.0F, 89.0F));
  const std::int32_t half = split.exponent >> 1;
  return split.fraction * power_of_two(half) * power_of_two(split.exponent - half);
}

// e^x for x <= 0. Below -69 (1e-30) it gives zero: subnormal products are slow on many processors.
KVANT_FUNCTOR float exp_of_negative(float x) {
  const SplitExp split = split_exp(max(x, -70.0F));
  const float value = split.fraction * power_of_two(split.exponent);
  return x < -69.0F ? 0.0F : value;
}

KVANT_FUNCTOR float log(float x) {
  const bool tiny = x < 0x1p-126F;
  // The offset centres the fraction on 1, between the square roots of 1/2 and 2.
  const std::uint32_t bits = bit_cast<std::uint32_t>(tiny ? x * 0x1p23F : x) + 0x004afb0dU;
  const auto exponent =
      static_cast<float>(static_cast<std::int32_t>(bits >> 23) - (tiny ? 150 : 127));
  const float fraction = bit_cast<float>((bits & 0x7fffffU) + 0x3f3504f3U);
  const float s = (fraction - 1) / (fraction + 1);
  const float series = s * polynomial(s * s, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2.0F);
  const float value = (series + exponent * ln2_tail) + exponent * ln2_head;
  const float special = x == 0 ? -infinity : (x == infinity ? infinity : not_a_number());
  return x > 0 && x < infinity ? value : special;
}

KVANT_FUNCTOR float sqrt(float x) { return __builtin_sqrtf(x); }

KVANT_FUNCTOR float sigmoid(float x) {
  const float e = exp_of_negative(-magnitude(x));
  return (x < 0 ? e : 1.0F) / (1 + e);
}

KVANT_FUNCTOR float tanh(float x) {
  const float size = magnitude(x);
  const float e = exp_of_negative(-2 * size);
  const float series =
      size * polynomial(size * size, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  return with_sign_of(size < 0.25F ? series : (1 - e) / (1 + e), x);
}

// 1 - erf(x) for x >= 0, within 2e-7. The polynomial is a minimax fit of -ln(erfc x) / x on [0, 4].
KVANT_FUNCTOR float erfc_of_positive(float x) {
  const float rate =
      polynomial(x, 1.33637678e-05F, -0.00015994195F, 0.000559072327F, 0.00128067011F,
                 -0.0201958764F, 0.103175763F, 0.636549483F, 1.12838316F);
  return exp_of_negative(-x * rate);
}

KVANT_FUNCTOR float erf(float x) {
  const float size = min(magnitude(x), 10.0F);
  const float series = size * polynomial(size * size, 0.00522397763F, -0.0268661706F, 0.112837917F,
                                         -0.376126389F, 1.12837917F);
  return with_sign_of(size < 0.375F ? series : 1 - erfc_of_positive(size), x);
}

KVANT_FUNCTOR float gelu(float x) {
  const float tail = 0.5F * erfc_of_positive(min(magnitude(x) * 0.707106781F, 10.0F));
  return x * (x < 0 ? tail : 1 - tail);
}

// ln(1 + e^x)
KVANT_FUNCTOR float softplus(float x) {
  const float e = exp_of_negative(-magnitude(x));
  const float sum = 1 + e;
  // The quotient makes up for what rounding `sum` lost.
  return max(x, 0.0F) + (sum == 1 ? e : log(sum) * (e / (sum - 1)));
}

// The rest are rare, and so are plain series in double precision.

// sin(x + quarter_turns * pi / 2); accurate for |x| up to 1e9.
KVANT_FUNCTOR float shifted_sin(float x, int quarter_turns) {
  if (!is_finite(x)) return not_a_number();
  double turns = static_cast<double>(x) * 0.15915494309189535;
  turns = turns > -0x1p51 && turns < 0x1p51 ? turns - ((turns + 0x1.8p52) - 0x1.8p52) : 0.0;
  const double angle = (turns + 0.25 * quarter_turns) * 6.283185307179586;
  double sum = 1;
  for (int n = 33; n > 1; n -= 2) sum = 1 - sum * angle * angle / (n * (n - 1));
  return static_cast<float>(sum * angle);
}

// For finite x > 0 and finite y.
KVANT_FUNCTOR float positive_pow(float x, float y) {
  constexpr double ln2 = 0.6931471805599453;
  const auto bits = bit_cast<std::uint64_t>(static_cast<double>(x));
  const double fraction = bit_cast<double>((bits & 0xfffffffffffffULL) | 0x3ff0000000000000ULL);
  const double s = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int n = 31; n > 0; n -= 2) series = series * s * s + 2.0 / n;
  const double log2_of_x = series * s / ln2 + (static_cast<int>(bits >> 52) - 1023);
  const double exponent = clamped(log2_of_x * y, -200.0, 200.0);
  const double whole = (exponent + 0x1.8p52) - 0x1.8p52;
  double sum = 1;
  for (int n = 13; n > 0; --n) sum = 1 + sum * (exponent - whole) * ln2 / n;
  return static_cast<float>(sum * bit_cast<double>(static_cast<std::uint64_t>(whole + 1023) << 52));
}

KVANT_FUNCTOR float pow(float x, float y) {
  if (y == 2) return x * x;
  if (y == 0 || x == 1) return 1;
  if (is_nan(x) || is_nan(y)) return not_a_number();
  const bool whole = round_half_even(y) == y;
  if (x < 0 && is_finite(x) && !whole) return not_a_number();
  const float size = magnitude(x);
  float result = size == 1 ? 1.0F : ((size > 1) == (y > 0) ? infinity : 0.0F);
  if (size > 0 && is_finite(size) && is_finite(y)) result = positive_pow(size, y);
  const bool odd = whole && round_half_even(y * 0.5F) != y * 0.5F;
  return odd ? with_sign_of(result, x) : result;
}

}  // namespace kvant::core::math
