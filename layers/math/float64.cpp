#include "layers/math/float64.h"

#include <cmath>
#include <limits>

// Of <cmath>, only functions that are exact or correctly rounded, and so the same everywhere.
namespace kvant::core {
namespace {

constexpr double float64_nan = std::numeric_limits<double>::quiet_NaN();
// The first part is short enough that its product with any exponent is exact.
constexpr double ln2_parts[] = {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
constexpr double half_pi_parts[] = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                    -0x1.f1976b7ed8fbcp-110};

// e^x - 1, for |x| up to ln(2) / 2.
double small_expm1(double x) {
  double sum = 0;
  for (int k = 14; k > 0; --k) sum = (sum + 1) * x / k;
  return sum;
}

double float64_tanh(double x) {
  const double twice = 2 * min(std::fabs(x), 20.0);
  const double rise = twice < 0.34 ? small_expm1(twice) : float64_exp(twice) - 1;
  return std::copysign(rise / (rise + 2), x);
}

// sin(x + quarters * pi / 2). Past 2^45 the phase is no longer exact.
double float64_shifted_sin(double x, int quarters) {
  if (!std::isfinite(x)) return float64_nan;
  if (std::fabs(x) > 0x1p45) x = std::fmod(x, 4 * half_pi_parts[0]);
  const double turns = std::nearbyint(x / half_pi_parts[0]);
  for (const double part : half_pi_parts) x = turns == 0 ? x : std::fma(-turns, part, x);
  const std::int64_t quadrant = static_cast<std::int64_t>(turns) + quarters;
  const bool is_cosine = (quadrant & 1) != 0;
  double sum = 1;
  for (int k = is_cosine ? 18 : 19; k > 1; k -= 2) sum = 1 - sum * (x * x) / (k * (k - 1));
  if (!is_cosine) sum *= x;
  return (quadrant & 2) != 0 ? -sum : sum;
}

}  // namespace

double float64_exp(double x) {
  if (std::isnan(x)) return x;
  x = clamped(x, -750.0, 710.0);
  const double exponent = std::nearbyint(x / ln2_parts[0]);
  const double rest = (x - exponent * ln2_parts[0]) - exponent * ln2_parts[1];
  return std::ldexp(1 + small_expm1(rest), static_cast<int>(exponent));
}

double float64_log(double x) {
  if (x <= 0) return x == 0 ? -std::numeric_limits<double>::infinity() : float64_nan;
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (fraction < 0.7071) {
    fraction *= 2;
    --exponent;
  }
  // log(fraction) = 2 atanh(s)
  const double s = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int k = 23; k > 1; k -= 2) sum = (sum + 1.0 / k) * (s * s);
  return exponent * ln2_parts[0] + (2 * s + (2 * s * sum + exponent * ln2_parts[1]));
}

double float64_power(double base, double exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (std::isnan(base) || std::isnan(exponent)) return float64_nan;
  const double size = min(std::fabs(exponent), 0x1p63);
  auto bits = static_cast<std::uint64_t>(size);
  double fraction = size - static_cast<double>(bits);
  // A square for each bit of the exponent before the point, and a root for each one after it.
  double result = 1;
  for (double square = base; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  for (double root = base; fraction != 0 && root != 1;) {
    root = std::sqrt(root);
    fraction *= 2;
    if (fraction < 1) continue;
    fraction -= 1;
    result *= root;
  }
  return exponent < 0 ? 1 / result : result;
}

std::optional<double> float64_function(const UnaryFunction& function, double x) {
  switch (function.op) {
    case UnaryOp::abs:
      return std::fabs(x);
    case UnaryOp::ceil:
      return std::ceil(x);
    case UnaryOp::clamp:
      return clamped<double>(x, function.alpha, function.beta);
    case UnaryOp::cos:
      return float64_shifted_sin(x, 1);
    case UnaryOp::exp:
      return float64_exp(x);
    case UnaryOp::floor:
      return std::floor(x);
    case UnaryOp::leaky_relu:
      return x < 0 ? x * function.alpha : x;
    case UnaryOp::log:
      return float64_log(x);
    case UnaryOp::negate:
      return -x;
    case UnaryOp::reciprocal:
      return 1 / x;
    case UnaryOp::round:
      return std::nearbyint(x);
    case UnaryOp::rsqrt:
      return 1 / std::sqrt(x);
    case UnaryOp::sigmoid:
      return 1 / (1 + float64_exp(-x));
    case UnaryOp::sign:
      return x > 0 ? 1 : (x < 0 ? -1 : x);
    case UnaryOp::sin:
      return float64_shifted_sin(x, 0);
    case UnaryOp::sqrt:
      return std::sqrt(x);
    case UnaryOp::square:
      return x * x;
    case UnaryOp::tanh:
      return float64_tanh(x);
    default:
      return std::nullopt;
  }
}

double float64_arithmetic(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::add:
      return a + b;
    case BinaryOp::subtract:
      return a - b;
    case BinaryOp::multiply:
      return a * b;
    case BinaryOp::divide:
      return a / b;
    case BinaryOp::minimum:
      return std::isnan(b) ? b : min(a, b);
    case BinaryOp::maximum:
      return std::isnan(b) ? b : max(a, b);
    case BinaryOp::prelu:
      return a < 0 ? a * b : a;
    case BinaryOp::squared_difference:
      return (a - b) * (a - b);
    case BinaryOp::power:
      return float64_power(a, b);
    case BinaryOp::floor_divide:
      return std::floor(a / b);
    case BinaryOp::floor_remainder: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case BinaryOp::truncated_remainder:
      return std::fmod(a, b);
    default:
      return apply(op, static_cast<float>(a), static_cast<float>(b));
  }
}

}  // namespace kvant::core
