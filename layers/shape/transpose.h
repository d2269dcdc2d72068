#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Axis i of the output is axis `order[i]` of the input. Optional input 1 gives `order`; an empty
// one reverses the axes.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;

  Ints order;

  void fields(Fields& fields) { fields("order", order); }
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  Traits traits() const {
    return {.assumed_rank = order.empty() ? std::nullopt : std::optional<int>(order.size())};
  }
};

// Input 0, seen with the sizes `dims` and transposed by `order`, as output 0.
Copies transposing_copy(const Ints& dims, const Ints& order);

}  // namespace kvant::core
