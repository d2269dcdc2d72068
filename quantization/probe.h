#pragma once

#include "runtime/runner.h"

namespace kvant::core {

// Runs a graph and shows values from its inside. Its results do not depend on the machine.
class Probe {
 public:
  Probe(Graph graph, const ValueIds& watched, Settings settings);

  void run(const std::vector<Tensor>& inputs);
  void reset() { runner_.reset(); }

  // Of `watched[index]`, after a run. The reals last until the next call.
  const TensorType& type(std::size_t index) { return runner_.output_type(index); }
  std::span<const float> floats(std::size_t index);

 private:
  Runner runner_;
  Bytes converted_;
};

// Samples in the encodings of `to`'s inputs. Codes have the parameters of `from`'s.
std::vector<Tensor> encoded_for(std::vector<Tensor> inputs, const Graph& from, const Graph& to);

// By value: whether it depends on the contents of the inputs or the state, and not only on shapes.
std::vector<bool> find_varying_values(const Graph& graph);

}  // namespace kvant::core
