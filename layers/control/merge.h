#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Joins the two branches of an `If`. Inputs: a condition, the result if it is true, and the result
// if it is false, which may differ in shape. A branch that could not be prepared is left out;
// taking it fails with `failure`.
struct Merge {
  static constexpr std::string_view name = "merge";
  static constexpr Role role = Role::opaque;

  std::string failure;

  void fields(Fields& fields) { fields("failure", failure); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
