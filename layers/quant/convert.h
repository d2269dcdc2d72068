#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// The same real values in the output's encoding: quantize, dequantize, requantize, or a change of
// float width. Between equal encodings it copies.
struct Convert {
  static constexpr std::string_view name = "convert";
  static constexpr Role role = Role::elementwise;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

// The same codes under the output's quantization parameters, or under none.
struct Reinterpret {
  static constexpr std::string_view name = "reinterpret";
  static constexpr Role role = Role::view;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Copies copies(const Operands& operands) const;
  static Traits traits() { return {.is_pointwise = true}; }
};

// Stored numbers in another type, whatever their parameters. Floats round toward zero and saturate
// (NaN gives 0); integers wrap.
struct Cast {
  static constexpr std::string_view name = "cast";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.is_pointwise = true}; }
};

// Input 0's elements, in order, as output 0.
Copies whole_copy(const Operands& operands);

}  // namespace kvant::core
