#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Adds elements before and after the input along `axes`; negative counts remove some first.
// Optional inputs: 1, the counts, as [before..., after...] or as rows of [before, after]; 2, the
// value; 3, the axes.
struct Pad {
  static constexpr std::string_view name = "pad";
  static constexpr Role role = Role::copies_first;
  static constexpr bool infers_partly = true;
  // For [a b c] and two after: v v, b a, c b, c c, a b.
  enum class Mode : std::uint8_t { constant, reflect, symmetric, edge, wrap };

  Mode mode = Mode::constant;
  Ints before;  // once resolved: one for each axis
  Ints after;
  Ints axes;           // empty, as it is once resolved: all
  float value = 0;     // a real number, which is quantized like the input
  bool crops = false;  // negates the counts; false once resolved

  void fields(Fields& fields);
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  bool permute(const Ints& order);
  Traits traits() const;
};

}  // namespace kvant::core
