#pragma once

#include "tensor/tensor.h"
#include "tensor/tensor_type.h"

namespace kvant::core {

// Integer codes with the parameters that give them meaning; the two always fit each other.
// With empty parameters it holds a plain tensor, so that one list can carry both kinds.
class QuantizedTensor {
 public:
  QuantizedTensor() = default;
  QuantizedTensor(Tensor codes, QuantParams params = {});

  const Tensor& codes() const { return codes_; }
  const QuantParams& params() const { return params_; }
  TensorType type() const { return {codes_.dtype(), codes_.shape(), params_}; }

  QuantizedTensor transposed(const Ints& order) const;
  QuantizedTensor reshaped(const Shape& shape) const;

  bool operator==(const QuantizedTensor&) const = default;

 private:
  Tensor codes_;
  QuantParams params_;
};

QuantizedTensor quantize(const Tensor& floats, DType dtype, const QuantParams& params);
Tensor dequantize(const QuantizedTensor& tensor);  // to float32
QuantizedTensor requantize(const QuantizedTensor& tensor, DType dtype, const QuantParams& params);

}  // namespace kvant::core
