#pragma once

#include "layers/core/float_kernel.h"
#include "layers/core/layer.h"

namespace kvant::core {

// Floats times weights in blocks, by way of 8-bit activations.
//
//   0  float32 [..., depth]
//   1  constant weights [columns, depth] that a `BlockCodec` accepts
//   2  optional constant bias [columns]
//
// Each run of a row is quantized by `quantize_run`. An output is one chain of fused multiply-adds,
// which takes for each group of the weights in turn
//   `scaled_group_sum` of the codes' products, times the run's scale, and then
//   the group's offset, if the form has any, times (the run's scale * the group's activation
//   codes).
// The bias is added last. So a row's results do not depend on the other rows.
struct BlockMatMul {
  static constexpr std::string_view name = "block_matmul";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  Clamp clamp;

  void fields(Fields& fields) { clamp.fields(fields); }
  void infer(Operands& operands) const;
  Kernel reference(const Operands& operands) const;
  static std::int64_t multiply_accumulates(const Operands& operands);
  static Traits traits() { return {.block_input = 1}; }
  // Zeros if there is none.
  static std::vector<float> bias(const Operands& operands);
};

}  // namespace kvant::core
