#pragma once

#include "layers/quant/fake_quantize.h"
#include "runtime/settings.h"
#include "tensor/quantized_tensor.h"

// Layers on tensors, with no model: each call runs a graph of one layer on the chosen backend.
namespace kvant::core::functions {

// What a result is to be. Its scales must be positive.
struct Target {
  DType dtype = DType::float32;
  QuantParams quant;
};

// Quantizes, dequantizes or requantizes.
QuantizedTensor convert(const QuantizedTensor& x, const Target& target, const Settings& settings);

// Parameters that arrive as tensors: scales of a float type, and zero points of an integer type.
QuantParams::Scales scales_in(const Tensor& scales);
QuantParams::ZeroPoints zero_points_in(const Tensor& zero_points);

// Tensor i gets element i of `scales` and of `zero_points`.
std::vector<QuantizedTensor> quantize_each(const std::vector<QuantizedTensor>& tensors,
                                           const Tensor& scales, const Tensor& zero_points,
                                           DType dtype, const Settings& settings);

QuantizedTensor leaky_relu(const QuantizedTensor& x, float alpha, const Target& target,
                           const Settings& settings);
QuantizedTensor matmul(const QuantizedTensor& left, const QuantizedTensor& right,
                       const Target& target, const Settings& settings);

// The ranges for which f(-x) = -f(x), ties apart.
FakeRanges symmetric_ranges(std::vector<float> max, std::int64_t bits, std::int64_t axis = -1);
Tensor fake_quantize(const QuantizedTensor& x, const FakeRanges& ranges, const Settings& settings);

struct FakeGradients {
  Tensor x;
  Tensor min;
  Tensor max;
};
FakeGradients fake_quantize_gradients(const QuantizedTensor& x, const QuantizedTensor& dy,
                                      const FakeRanges& ranges, const Settings& settings);

}  // namespace kvant::core::functions
