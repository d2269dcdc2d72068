#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Element-wise arithmetic in double precision, with broadcasting. No tensor has that type, so a
// float64 travels as an int64 *key*, which other layers can move and put in order.
struct Float64 {
  static constexpr std::string_view name = "float64";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  enum class Op : std::uint8_t {
    widen,   // from plain numbers of any type
    narrow,  // to the output's type, as `Cast` does
    abs,
    negate,
    floor,
    ceil,
    round,
    sqrt,
    add,  // the first with two inputs
    subtract,
    multiply,
    divide,
    power,
    minimum,
    maximum,
    floor_remainder,
    truncated_remainder,
    equal,  // the first that gives a bool
    less,
    less_equal,
  };

  Op op = Op::widen;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

// The number's bits, with all but the sign inverted if it is negative. So keys are ordered like
// their numbers, and zero's is 0.
std::int64_t float64_key(double number);

// Exact for whole results below 2^53, which a logarithm could miss by enough to change their floor.
double float64_power(double base, double exponent);

// Rounds toward zero and saturates; NaN gives 0.
std::int64_t truncated_to(DType dtype, double number);

}  // namespace kvant::core
