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

}  // namespace kvant::core
