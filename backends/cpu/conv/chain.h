#pragma once

#include <array>

#include "backends/cpu/gemm/weighted_gemm.h"

namespace kvant::core::cpu {

// A pointwise or a network's first convolution, a depthwise and a pointwise one, all on 8-bit
// codes or all on floats. They run in row tiles, so that the wide tensors between them never leave
// L2 and take no room in the arena. The node's inputs are those of its stages in turn. Only this
// backend makes one, after shape inference.
struct Chain {
  static constexpr std::string_view name = "chain";
  static constexpr Role role = Role::opaque;
  static constexpr std::size_t most_stage_inputs = 8;

  struct Stage {
    Layer layer;
    Operands operands;
  };
  std::array<Stage, 3> stages;
  std::int64_t rows_per_tile = 0;  // of the output

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands) const {
    operands.outputs[0].shape = stages.back().operands.output().shape;
  }
  Kernel reference(const Operands& /*operands*/) const {
    fail(Fault::unsupported, "only the cpu backend runs it");
  }
  std::int64_t multiply_accumulates(const Operands& /*operands*/) const {
    std::int64_t total = 0;
    for (const Stage& stage : stages) total += stage.layer.multiply_accumulates(stage.operands);
    return total;
  }
};

}  // namespace kvant::core::cpu
