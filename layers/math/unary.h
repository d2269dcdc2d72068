#pragma once

#include "layers/core/layer.h"
#include "tensor/unary_function.h"

namespace kvant::core {

// quantize(function(dequantize(x))); the input and output each have their own type and parameters.
// Optional constant inputs 1 and 2 give `alpha` and `beta`. Plain integers take `abs`, `clamp`,
// `negate`, `sign` and `square`.
struct Unary {
  static constexpr std::string_view name = "unary";
  static constexpr Role role = Role::elementwise;

  UnaryFunction function;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  Traits traits() const;
};

// Inputs: 8-bit x; a constant table of 256 elements of the output's type, indexed by x's byte.
struct Lookup {
  static constexpr std::string_view name = "lookup";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
