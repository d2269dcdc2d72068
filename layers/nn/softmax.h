#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// e = exp_of_negative((x - max) * beta) along the axis; then e * (1 / ordered_sum(e)), or the
// logarithm of that.
struct Softmax {
  static constexpr std::string_view name = "softmax";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  std::int64_t axis = -1;
  bool through_last_axis = false;  // treats all axes from `axis` on as one
  float beta = 1;
  bool logarithmic = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order);
  // One line, whose elements are `stride` apart. `y` may be `x` unless it is logarithmic.
  void compute_line(const float* x, float* y, std::int64_t length, std::int64_t stride) const;
  // Whether a factor before a softmax can be its `beta` instead.
  static bool suits_beta(float factor) { return factor > 0x1p-30F && factor < 0x1p30F; }
};

}  // namespace kvant::core
