#pragma once

#include "graph/graph.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {

// A random network that computes its values as it grows, so that codes can be fitted to them.
// Every activation has four axes.
class GrowingNetwork {
 public:
  explicit GrowingNetwork(std::uint64_t seed);

  // Tries one more layer, and leaves it out if it is invalid or large.
  void grow();
  // Makes outputs of all that nothing reads, and of a few values more.
  Graph finish();
  const std::vector<Tensor>& inputs() const { return inputs_; }

  // For the makers of layers.
  Random& random() { return random_; }
  const Value& operator[](ValueId id) const { return graph_[id]; }
  ValueId constant(const QuantizedTensor& tensor);
  // An earlier activation, mostly a recent one; or one that passes `test`, else `fallback`.
  ValueId pick();
  ValueId pick(const std::function<bool(const Value&)>& test, ValueId fallback);
  // Codes fitted to the reals, now and then with extreme parameters; or floats.
  Encoding encoding_for(const Tensor& reals);
  // With an output of an encoding of its own, or with those of the first input.
  ValueId compute(const Layer& layer, const ValueIds& inputs);
  ValueId move(const Layer& layer, const ValueIds& inputs, std::size_t outputs = 1);
  ValueId add(const Layer& layer, const ValueIds& inputs, const std::vector<Encoding>& outputs);

 private:
  std::vector<QuantizedTensor> contents_of(const ValueIds& ids) const;

  Random random_;
  Graph graph_;
  std::vector<Tensor> inputs_;
  std::map<ValueId, QuantizedTensor> contents_;
  ValueIds activations_;
  DType usual_dtype_;
  int extremes_per_100_;
};

// In random_layers.cpp: adds one layer that reads `x`, or throws.
void add_random_layer(GrowingNetwork& network, ValueId x);

}  // namespace kvant::core::testing
