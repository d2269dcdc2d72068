#pragma once

#include "tensor/scalar.h"

// Our own elementary functions, since the C library's differ between machines. They use only
// correctly rounded operations, and those on floats have no branches, so that loops vectorize.
// Saved models keep their results, so not a last bit of these may change.
namespace kvant::core::math {

// Highest power first.
template <class Real, class... Rest>
KVANT_FUNCTOR Real polynomial(Real x, Real sum, Rest... rest) {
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
  return choose(x < -69.0F, 0, value);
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
  return choose(x < 0, e, 1) / (1 + e);
}

KVANT_FUNCTOR float tanh(float x) {
  const float size = magnitude(x);
  const float e = exp_of_negative(-2 * size);
  const float series =
      size * polynomial(size * size, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  return with_sign_of(choose(size < 0.25F, series, (1 - e) / (1 + e)), x);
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
  return with_sign_of(choose(size < 0.375F, series, 1 - erfc_of_positive(size)), x);
}

KVANT_FUNCTOR float gelu(float x) {
  const float tail = 0.5F * erfc_of_positive(min(magnitude(x) * 0.707106781F, 10.0F));
  return x * choose(x < 0, tail, 1 - tail);
}

// ln(1 + e^x)
KVANT_FUNCTOR float softplus(float x) {
  const float e = exp_of_negative(-magnitude(x));
  const float sum = 1 + e;
  // The quotient makes up for what rounding `sum` lost.
  return max(x, 0.0F) + (sum == 1 ? e : log(sum) * (e / (sum - 1)));
}

// The rest work in double precision.

inline constexpr double pi = 3.141592653589793;
inline constexpr double ln2 = 0.6931471805599453;

// Exact for |x| <= 2^51.
KVANT_FUNCTOR double nearest_whole(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

// For |turns| <= 1/4, within 1e-13.
KVANT_FUNCTOR double sin_within_quarter(double turns) {
  const double angle = turns * (2 * pi);
  const double z = angle * angle;
  const double z2 = z * z;
  const double tail =
      (1.0 / 362880 - z * (1.0 / 39916800)) +
      z2 * ((1.0 / 6227020800 - z * (1.0 / 1307674368000)) + z2 * (1.0 / 355687428096000));
  return angle * (((1 - z * (1.0 / 6)) + z2 * (1.0 / 120 - z * (1.0 / 5040))) + z2 * z2 * tail);
}

// From -1/2 to 1/2, or NaN.
KVANT_FUNCTOR double fraction_of_turn(double turns) {
  return __builtin_fabs(turns) < 0x1p51 ? turns - nearest_whole(turns) : turns * 0;
}

// Of 2 pi * turns. Both are exactly zero where they should be.
KVANT_FUNCTOR double sin_of_turns(double turns) {
  const double rest = fraction_of_turn(turns);
  return sin_within_quarter(__builtin_fabs(rest) > 0.25 ? __builtin_copysign(0.5, rest) - rest
                                                        : rest);
}
KVANT_FUNCTOR double cos_of_turns(double turns) {
  return sin_within_quarter(0.25 - __builtin_fabs(fraction_of_turn(turns)));
}

// Accurate for |x| up to 1e9.
KVANT_FUNCTOR float sin(float x) { return static_cast<float>(sin_of_turns(x * (0.5 / pi))); }
KVANT_FUNCTOR float cos(float x) { return static_cast<float>(cos_of_turns(x * (0.5 / pi))); }

// For finite x > 0 that is not subnormal.
KVANT_FUNCTOR double wide_log2(double x) {
  const auto bits = bit_cast<std::uint64_t>(x);
  const double fraction = bit_cast<double>((bits & 0xfffffffffffffULL) | 0x3ff0000000000000ULL);
  const double s = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int n = 31; n > 0; n -= 2) series = series * s * s + 2.0 / n;
  return series * s / ln2 + (static_cast<int>(bits >> 52) - 1023);
}

// Saturates far outside the range of floats. Not for NaN.
KVANT_FUNCTOR double wide_exp2(double x) {
  const double exponent = clamped(x, -200.0, 200.0);
  const double whole = nearest_whole(exponent);
  double sum = 1;
  for (int n = 13; n > 0; --n) sum = 1 + sum * (exponent - whole) * ln2 / n;
  return sum * bit_cast<double>(static_cast<std::uint64_t>(whole + 1023) << 52);
}

// For finite x > 0 and finite y.
KVANT_FUNCTOR float positive_pow(float x, float y) {
  return static_cast<float>(wide_exp2(wide_log2(x) * y));
}

// The angle of the point (x, y), from -pi to pi.
KVANT_FUNCTOR float angle_of(double y, double x) {
  const double height = __builtin_fabs(y);
  const double width = __builtin_fabs(x);
  const double slope = height == width ? (height == 0 ? 0.0 : 1.0)
                                       : (height > width ? width / height : height / width);
  // Turned back by pi / 4, a steep slope falls to where the series converges quickly.
  const bool is_steep = slope > 0.4142;
  const double t = is_steep ? (slope - 1) / (slope + 1) : slope;
  const double series = polynomial(-(t * t), 1.0 / 23, 1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15,
                                   1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1.0);
  double angle = series * t + (is_steep ? pi / 4 : 0.0);
  if (height > width) angle = pi / 2 - angle;
  if (__builtin_copysign(1.0, x) < 0) angle = pi - angle;
  return static_cast<float>(__builtin_copysign(angle, y));
}

// Of x: asin, acos or atan.
KVANT_FUNCTOR float inverse_circular(float x, bool of_sine, bool of_cosine) {
  const double side = of_sine || of_cosine ? __builtin_sqrt((1.0 - x) * (1.0 + x)) : 1.0;
  return angle_of(of_cosine ? side : x, of_cosine ? x : side);
}

// Of x: asinh, acosh or atanh. Each is a logarithm.
KVANT_FUNCTOR float inverse_hyperbolic(float x, bool of_sinh, bool of_cosh) {
  const double size = magnitude(x);
  if (!of_cosh && size < 0x1p-13) return x;
  const double growth = of_sinh || of_cosh
                            ? size + __builtin_sqrt(size * size + (of_sinh ? 1.0 : -1.0))
                            : __builtin_sqrt((1 + size) / (1 - size));
  if (growth != growth || (of_cosh && x < 1)) return not_a_number();
  return with_sign_of(growth > 0x1p200 ? infinity : static_cast<float>(wide_log2(growth) * ln2), x);
}

// Of x: sinh or else cosh.
KVANT_FUNCTOR float hyperbolic(float x, bool is_sinh) {
  if (is_nan(x) || (is_sinh && magnitude(x) < 0x1p-13F)) return x;
  const double growth = wide_exp2(x / ln2);
  return static_cast<float>((growth + (is_sinh ? -1 : 1) / growth) / 2);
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
