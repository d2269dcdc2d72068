#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Finds the distinct slices of a plain tensor along `axis`. All NaNs are one value, the largest.
// Outputs, all int64: where each distinct slice first occurs, with room for all; a scalar, how many
// there are; for each slice, which of them it is; and how often each occurs. The rest is zeros.
struct Unique {
  static constexpr std::string_view name = "unique";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t axis = 0;
  bool sorted = true;  // if not, they are in the order of their first occurrence

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.counted_axis = 0}; }
  static std::int64_t steps(const Operands& operands) { return 32 * operands.input(0).count(); }
};

}  // namespace kvant::core
