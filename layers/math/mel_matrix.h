#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// ONNX's triangular filters, evenly spaced on the mel scale: float32 [length / 2 + 1, bands].
// Inputs, of one element each: the count of bands, the length of the transform and the sample rate,
// as integers; the lowest and the highest frequency, as floats.
struct MelMatrix {
  static constexpr std::string_view name = "mel_matrix";
  static constexpr Role role = Role::opaque;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
