#pragma once

#include "tensor/math.h"

namespace kvant::core {

// Files store these by name: see `Binary::fields`.
enum class BinaryOp : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,  // integers round toward zero
  minimum,
  maximum,
  prelu,
  squared_difference,
  power,
  floor_divide,
  floor_remainder,      // has the sign of the divisor
  truncated_remainder,  // has the sign of the dividend
  atan2,                // of reals only: the angle of the point (b, a)
};

// With a constant `op`, only that case is compiled.
KVANT_FUNCTOR float apply(BinaryOp op, float a, float b) {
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
      return choose(is_nan(b), b, min(a, b));
    case BinaryOp::maximum:
      return choose(is_nan(b), b, max(a, b));
    case BinaryOp::prelu:
      return choose(a < 0, a * b, a);
    case BinaryOp::squared_difference:
      return (a - b) * (a - b);
    case BinaryOp::power:
      return math::pow(a, b);
    case BinaryOp::floor_divide:
      return round_down(a / b);
    case BinaryOp::floor_remainder: {
      const float rest = __builtin_fmodf(a, b);  // exact, so the same everywhere
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case BinaryOp::truncated_remainder:
      return __builtin_fmodf(a, b);
    case BinaryOp::atan2:
      return math::angle_of(a, b);
  }
  return a;
}

KVANT_FUNCTOR std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return static_cast<std::int64_t>(result);
}

// Integers wrap around, and dividing by zero gives zero: no input can trap.
KVANT_FUNCTOR std::int64_t apply(BinaryOp op, std::int64_t a, std::int64_t b) {
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  const bool divisible = b != 0 && b != -1;
  const std::int64_t quotient = divisible ? a / b : static_cast<std::int64_t>(left * right);
  const std::int64_t rest = divisible ? a % b : 0;
  const bool rounded_up = rest != 0 && (rest < 0) != (b < 0);
  switch (op) {
    case BinaryOp::add:
      return static_cast<std::int64_t>(left + right);
    case BinaryOp::subtract:
      return static_cast<std::int64_t>(left - right);
    case BinaryOp::multiply:
      return static_cast<std::int64_t>(left * right);
    case BinaryOp::divide:
      return quotient;
    case BinaryOp::minimum:
      return min(a, b);
    case BinaryOp::maximum:
      return max(a, b);
    case BinaryOp::prelu:
      return a < 0 ? static_cast<std::int64_t>(left * right) : a;
    case BinaryOp::squared_difference:
      return static_cast<std::int64_t>((left - right) * (left - right));
    case BinaryOp::power:
      return integer_power(a, b);
    case BinaryOp::floor_divide:
      return rounded_up ? quotient - 1 : quotient;
    case BinaryOp::floor_remainder:
      return rounded_up ? rest + b : rest;
    case BinaryOp::truncated_remainder:
      return rest;
    case BinaryOp::atan2:
      break;
  }
  return a;
}

}  // namespace kvant::core
