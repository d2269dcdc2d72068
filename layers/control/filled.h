#pragma once

#include "layers/core/layer.h"

// Tensors whose size depends on the data have a planned capacity, of which a part is filled.
namespace kvant::core {

// Input 0, cut along `axis` to as many places as input 1, one integer, says. It has no shape of its
// own, so `infer_shapes` passes it by, and lowering replaces it.
struct Filled {
  static constexpr std::string_view name = "filled";
  static constexpr Role role = Role::opaque;

  std::int64_t axis = 0;

  void fields(Fields& fields) { fields("axis", axis); }
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
};

// The places of the elements that are not zero, in order. Outputs, both int64: [rank, capacity],
// with zeros where it is not filled; and a scalar, how many columns are.
struct NonZero {
  static constexpr std::string_view name = "non_zero";
  static constexpr Role role = Role::opaque;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
