#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Broadcasts its input against the shape `dims` (or optional input 1). With a constant scalar as
// the input, it fills a shape.
struct Expand {
  static constexpr std::string_view name = "expand";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;

  Ints dims;  // once resolved: the output's shape

  void fields(Fields& fields) { fields("dims", dims); }
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  static Traits traits() { return {.is_idle_at_same_shape = true}; }
};

// Repeats its whole input along each axis. Optional input 1 gives `repeats`.
struct Tile {
  static constexpr std::string_view name = "tile";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;

  Ints repeats;

  void fields(Fields& fields) { fields("repeats", repeats); }
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  bool permute(const Ints& order);
  static Traits traits() { return {.is_idle_at_same_shape = true}; }
};

}  // namespace kvant::core
