#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Of each square matrix in the last two axes, by elimination in float64 with row pivoting.
struct Determinant {
  static constexpr std::string_view name = "determinant";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.magnifies_errors = true}; }
  static std::int64_t steps(const Operands& operands) {
    return operands.input(0).count() * operands.input(0).shape[-1];
  }
};

}  // namespace kvant::core
