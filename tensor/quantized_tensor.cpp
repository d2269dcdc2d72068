#include "tensor/quantized_tensor.h"

#include "base/error.h"

namespace kvant::core {

QuantizedTensor::QuantizedTensor(Tensor codes, QuantParams params)
    : codes_(std::move(codes)), params_(std::move(params)) {
  params_.check(codes_.dtype(), codes_.shape());
}

QuantizedTensor QuantizedTensor::transposed(const Ints& order) const {
  return {codes_.transposed(order), params_.transposed(codes_.shape(), order)};
}

QuantizedTensor QuantizedTensor::reshaped(const Shape& shape) const {
  return {codes_.reshaped(shape), params_.reshaped(codes_.shape(), shape)};
}

QuantizedTensor quantize(const Tensor& floats, DType dtype, const QuantParams& params) {
  require(is_float(floats.dtype()), "only floats can be quantized, not ", floats.dtype());
  const Tensor wide = floats.dtype() == DType::float32 ? floats : dequantize(floats);
  QuantizedTensor result(Tensor(dtype, floats.shape()), params);
  result.type().write_floats(wide.data<float>(), result.codes().data());
  return result;
}

Tensor dequantize(const QuantizedTensor& tensor) {
  Tensor floats(DType::float32, tensor.codes().shape());
  tensor.type().read_floats(tensor.codes().data(), floats.data<float>());
  return floats;
}

QuantizedTensor requantize(const QuantizedTensor& tensor, DType dtype, const QuantParams& params) {
  return quantize(dequantize(tensor), dtype, params);
}

}  // namespace kvant::core
