#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// A copy of input 0 with input 1 written over it, from the place that input 2 gives while running.
// That place is moved as little as it takes for input 1 to fit.
struct UpdateSlice {
  static constexpr std::string_view name = "update_slice";
  static constexpr Role role = Role::opaque;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
