#pragma once

#include "layers/core/layer.h"

namespace kvant::core::cpu {

// A matmul that gives scores, a softmax and element-wise layers on them, and a matmul that reads
// them. Each row of scores depends on no other, so the stages run on a few rows at a time: the same
// bytes, in memory that grows with the number of keys and not with its square. The node's inputs
// are those of its stages in turn, with the scores left out. Only this backend makes one, after
// shape inference.
struct FusedAttention {
  static constexpr std::string_view name = "fused_attention";
  static constexpr Role role = Role::opaque;
  static constexpr std::size_t most_stage_inputs = 3;

  struct Stage {
    Layer layer;
    Operands operands;
    std::optional<std::size_t> scores;  // the input that the stage before gives
  };
  std::vector<Stage> stages;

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
