#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// The `count` (or optional input 1) largest or smallest values along `axis`, best first, and their
// places as plain integers. Of equal values the earlier comes first; NaN is the largest.
struct TopK {
  static constexpr std::string_view name = "top_k";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t count = 1;
  std::int64_t axis = -1;
  bool smallest = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order);
  static Traits traits() { return {.has_attribute_inputs = true}; }
};

}  // namespace kvant::core
