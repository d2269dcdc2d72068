#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// A boolean from two broadcast inputs: real values are compared as floats, and plain integers and
// booleans exactly. "Not" is `equal` to a constant false, and "exclusive or" is `not_equal`.
struct Compare {
  static constexpr std::string_view name = "compare";
  static constexpr Role role = Role::elementwise;
  enum class Op : std::uint8_t {
    equal,
    not_equal,
    less,
    less_equal,
    greater,
    greater_equal,
    both,    // are not zero
    either,  // is not zero
  };

  Op op = Op::equal;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

// Inputs, all broadcast: a boolean, the value where it is true, and the value where it is false.
struct Select {
  static constexpr std::string_view name = "select";
  static constexpr Role role = Role::elementwise;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

template <class Number>
KVANT_FUNCTOR bool comparison_holds(Compare::Op op, Number a, Number b) {
  switch (op) {
    case Compare::Op::equal:
      return a == b;
    case Compare::Op::not_equal:
      return a != b;
    case Compare::Op::less:
      return a < b;
    case Compare::Op::less_equal:
      return a <= b;
    case Compare::Op::greater:
      return a > b;
    case Compare::Op::greater_equal:
      return a >= b;
    case Compare::Op::both:
      return a != 0 && b != 0;
    case Compare::Op::either:
      return a != 0 || b != 0;
  }
  return false;
}

}  // namespace kvant::core
