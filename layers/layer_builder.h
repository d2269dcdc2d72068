#pragma once

#include "layers/layer.h"

namespace kvant::core {

// Takes the layers that another one is made of. Values are numbers of the builder's choosing.
class LayerBuilder {
 public:
  using Values = std::vector<std::int32_t>;
  static constexpr std::int32_t left_out = -1;

  virtual ~LayerBuilder() = default;
  virtual std::int32_t constant(const Tensor& tensor) = 0;
  // One output for each of `encodings`, whose shapes are ignored.
  virtual Values add(const Layer& layer, const Values& inputs,
                     const std::vector<TensorType>& encodings) = 0;
};

// Adds layers that read these inputs, and returns the outputs.
using Composition = std::function<LayerBuilder::Values(LayerBuilder::Values, LayerBuilder&)>;

// Runs the reference computations of a composition's layers, one after another.
Kernel composed_reference(const Signature& signature, const Composition& compose);

}  // namespace kvant::core
