#pragma once

#include <memory>
#include <string_view>

#include "tensor/quantized_tensor.h"

namespace kvant::core::ini {

// One tensor that a layer needs.
struct Wanted {
  std::string_view name;  // PyTorch's, such as "weight"
  Shape shape;            // in PyTorch's layout
  // How NNTrainer's .bin holds it.
  Shape saved_shape;
  DType saved_dtype = DType::float32;
  bool saved_transposed = false;
  DType earlier_dtype = DType::float32;  // before September 2025
};

// A weights file. Layers take their tensors in NNTrainer's order.
class Weights {
 public:
  virtual ~Weights() = default;
  // Floats or codes, with the shape `wanted.shape`.
  virtual QuantizedTensor take(std::string_view layer, const Wanted& wanted) = 0;
  // Whether tensors have PyTorch's names and number, and not NNTrainer's.
  virtual bool is_named() const = 0;
  // Fails if what is left shows that the file is another model's.
  virtual void finish() const {}
};

// A safetensors or .kvant file, or else NNTrainer's .bin.
std::unique_ptr<Weights> open_weights(const std::string& path);

}  // namespace kvant::core::ini
