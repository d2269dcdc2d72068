#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// A copy of input 0 with input 1 written over it, from the place that input 2 gives while running.
// That place is moved as little as it takes for input 1 to fit.
struct UpdateSlice {
  static constexpr std::string_view name = "update_slice";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.updates_in_place = true}; }
};

// Writes input 1, which is `boxes` boxes of one shape, over input 0. `start_of(buffers, box)` gives
// the element where one goes; if it throws, nothing is written.
Kernel updating_kernel(const Operands& operands, std::int64_t boxes, const Shape& box,
                       std::function<std::int64_t(const Buffers&, std::int64_t)> start_of);

}  // namespace kvant::core
