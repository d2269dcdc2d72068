#pragma once

#include <span>

#include "runtime/program.h"

namespace kvant::core {

// Runs a `Loop`. All of its body is deferred, so a round whose shapes are those of the one before
// prepares and allocates nothing.
class LoopRunner {
 public:
  LoopRunner(const Node& node, BackendList backends);

  // Leaves no results if the run is cancelled.
  void run(std::span<const LiveValue> inputs);
  LiveValue result(std::size_t index) const;

 private:
  struct Stack {
    TensorType type;  // with the rounds as its first axis
    Shape item;
    GrowingBytes bytes;
  };

  LiveValue body_output(std::size_t index) const;
  void push(Stack& stack, const LiveValue& item) const;
  void shape_empty_stacks(std::span<const LiveValue> inputs);

  std::size_t carried_;
  std::shared_ptr<const Graph> source_;
  Program body_;
  std::vector<bool> is_invariant_;  // by node: it runs in the first round only
  std::vector<Stack> stacks_;
  Tensor round_{DType::int64, {}};
  Tensor truth_ = Tensor::of_ints(DType::boolean, {}, {1});
};

}  // namespace kvant::core
