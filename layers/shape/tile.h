#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Broadcasts its input against the shape `dims` (or optional input 1). With a constant scalar as
// the input, it fills a shape.
struct Expand {
  static constexpr std::string_view name = "expand";
  static constexpr Role role = Role::moves_first;

  Ints dims;  // once settled: the output's shape

  void fields(Fields& fields) { fields("dims", dims); }
  void infer(Signature& signature);
  Moves moves(const Signature& signature) const;
  static Traits traits() { return {.is_idle_at_same_shape = true}; }
};

// Repeats its whole input along each axis. Optional input 1 gives `repeats`.
struct Tile {
  static constexpr std::string_view name = "tile";
  static constexpr Role role = Role::moves_first;

  Ints repeats;

  void fields(Fields& fields) { fields("repeats", repeats); }
  void infer(Signature& signature);
  Moves moves(const Signature& signature) const;
  bool permute(const Ints& order);
  static Traits traits() { return {.is_idle_at_same_shape = true}; }
};

}  // namespace kvant::core
