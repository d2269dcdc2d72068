#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Appends to a key-value cache. Input 0 has items along its first axis and its capacity along
// `axis`, and input 1 differs from it only there. The output is input 0 with each item of input 1
// written from its start, which input 2 gives for each item or for all. An item that does not fit
// fails the run.
struct UpdateCache {
  static constexpr std::string_view name = "update_cache";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t axis = -2;

  void fields(Fields& fields) { fields("axis", axis); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.updates_in_place = true}; }
};

}  // namespace kvant::core
