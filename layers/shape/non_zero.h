#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// The places of the elements that are not zero, in order. Outputs, both int64: [rank, capacity],
// with zeros where it is not filled; and a scalar, how many columns are.
struct NonZero {
  static constexpr std::string_view name = "non_zero";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.counted_axis = 1}; }
};

}  // namespace kvant::core
