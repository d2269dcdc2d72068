#pragma once

#include "runtime/control_step.h"

namespace kvant::core {

// Runs a `Loop`. What follows from a carried value that may change its shape is deferred, so a
// round whose shapes are those of the one before prepares and allocates nothing.
class LoopStep final : public ControlStep {
 public:
  LoopStep(const Node& node, BackendList backends);

  void run(std::span<const LiveValue> inputs, std::span<double> seconds) override;
  LiveValue result(std::size_t index) const override;

 private:
  struct Stack {
    TensorType type;  // with the rounds as its first axis
    Shape item;
    GrowingBytes bytes;
  };

  Program& body() const { return *bodies_[0]; }
  LiveValue body_output(std::size_t index) const;
  void push(Stack& stack, const LiveValue& item) const;
  void shape_empty_stacks(std::span<const LiveValue> inputs);

  std::size_t carried_;
  std::shared_ptr<const Graph> source_;
  std::vector<bool> runs_once_;  // by node: later rounds would compute the same
  std::vector<Stack> stacks_;
  Tensor round_{DType::int64, {}};
  Tensor truth_ = Tensor::of_ints(DType::boolean, {}, {1});
};

}  // namespace kvant::core
