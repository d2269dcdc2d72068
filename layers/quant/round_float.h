#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Rounds float32 to the nearest number of an 8-bit or 4-bit float format, ties to even, and gives
// it as float32.
struct RoundFloat {
  static constexpr std::string_view name = "round_float";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  // Named as in ONNX, by their bits of exponent and mantissa. `fn` has no infinity, and `uz` no -0.
  enum class Format : std::uint8_t { e4m3fn, e4m3fnuz, e5m2, e5m2fnuz, e2m1 };

  Format format = Format::e4m3fn;
  // Otherwise what is too large becomes infinity, or NaN. `e2m1` has neither, and always saturates.
  bool saturates = true;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.is_pointwise = true}; }
};

// The numbers that these bits stand for. `codes` is uint8, or uint4 for `e2m1`.
Tensor widen_small_floats(RoundFloat::Format format, const Tensor& codes);

}  // namespace kvant::core
