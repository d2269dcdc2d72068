#pragma once

#include "layers/core/kernel.h"
#include "layers/core/operands.h"

namespace kvant::core {

// Wraps a computation on float32 so that it serves any types: inputs are dequantized before it,
// and outputs quantized after it.
Kernel float_kernel(const Operands& operands, Kernel on_floats);

// A fused activation: limits on a layer's real result.
struct Clamp {
  float lowest = -infinity;
  float highest = infinity;

  bool is_open() const { return lowest == -infinity && highest == infinity; }
  float operator()(float x) const { return clamped(x, lowest, highest); }
  // The rounding of per-tensor codes, narrowed to the codes of these limits.
  Rounding rounding(const TensorType& output) const;
  void check() const;
  template <class Visitor>
  void fields(Visitor& fields) {
    fields("lowest", lowest);
    fields("highest", highest);
  }
};

// `numerator / denominator`, rounded to float32 once: how scales become a multiplier.
inline float scale_ratio(double numerator, double denominator) {
  return static_cast<float>(numerator / denominator);
}

// The lines of a tensor along one axis: `outer * inner` of them, `inner` elements between steps.
struct AxisRows {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;

  AxisRows(const Shape& shape, std::int64_t first_axis, std::int64_t end_axis)
      : outer(shape.count(0, first_axis)),
        length(shape.count(first_axis, end_axis)),
        inner(shape.count(end_axis, shape.rank())) {}
  AxisRows(const Shape& shape, std::int64_t axis) : AxisRows(shape, axis, axis + 1) {}

  std::int64_t count() const { return outer * inner; }
  std::int64_t start(std::int64_t line) const {
    return line / inner * length * inner + line % inner;
  }
};

}  // namespace kvant::core
