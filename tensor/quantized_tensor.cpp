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

QuantizedTensor quantize(const Tensor& reals, DType dtype, const QuantParams& params) {
  require(is_float(reals.dtype()), "only floats can be quantized, not ", reals.dtype());
  const Tensor wide = reals.dtype() == DType::float32 ? reals : dequantize(reals);
  QuantizedTensor result(Tensor(dtype, reals.shape()), params);
  result.type().write_reals(wide.data<float>(), result.codes().data());
  return result;
}

Tensor dequantize(const QuantizedTensor& tensor) {
  Tensor reals(DType::float32, tensor.codes().shape());
  tensor.type().read_reals(tensor.codes().data(), reals.data<float>());
  return reals;
}

QuantizedTensor requantize(const QuantizedTensor& tensor, DType dtype, const QuantParams& params) {
  return quantize(dequantize(tensor), dtype, params);
}

}  // namespace kvant::core
