#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// A copy of input 0 in which the places that input 1 names take the updates, input 2, in order.
// The indexes are read as `GatherNd` reads them, or with `by_element` as `GatherElements` does. All
// operands are plain.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  enum class Reduction : std::uint8_t { replace, add, multiply, max, min };

  bool by_element = false;
  std::int64_t axis = 0;
  Reduction reduction = Reduction::replace;
  bool wraps = true;
  bool skips_outside = false;  // an update whose place is outside is dropped, and none wraps

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
