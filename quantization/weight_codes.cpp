#include "quantization/weight_codes.h"

#include <algorithm>

#include "tensor/real_range.h"

namespace kvant::core {
namespace {

// The largest magnitude under each parameter. One that has only zeros takes the largest of all, so
// that its bias keeps a fine scale.
std::vector<float> peaks_of(const Tensor& floats, const ParameterIndex& parameter_of,
                            std::int64_t parameters) {
  std::vector<float> peaks(parameters);
  for (std::int64_t i = 0, count = floats.count(); i < count; ++i) {
    float& peak = peaks[parameter_of(i)];
    peak = max(peak, magnitude(floats.data<float>()[i]));
  }
  std::replace(peaks.begin(), peaks.end(), 0.0F,
               float{*std::max_element(peaks.begin(), peaks.end())});
  return peaks;
}

float symmetric_scale(float peak, DType dtype) {
  return params_for_range({0, peak}, dtype, true).scale();
}

}  // namespace

QuantizedTensor int8_weights(const Tensor& floats, int axis) {
  const auto scheme = axis < 0 ? QuantParams::Scheme::per_tensor : QuantParams::Scheme::per_axis;
  std::vector<float> scales =
      peaks_of(floats, {scheme, axis, 0, floats.shape()}, axis < 0 ? 1 : floats.shape()[axis]);
  for (float& scale : scales) scale = symmetric_scale(scale, DType::int8);
  return quantize(floats, DType::int8,
                  axis < 0 ? QuantParams::per_tensor(scales[0])
                           : QuantParams::per_axis(axis, std::move(scales)));
}

QuantizedTensor int4_weights(const Tensor& floats, int axis) {
  const Shape& shape = floats.shape();
  const ParameterIndex block_of(QuantParams::Scheme::per_block, axis, int4_block_size, shape);
  std::vector<float> widest =
      peaks_of(floats, block_of, shape.with(axis, divide_up(shape[axis], int4_block_size)).count());
  for (float& scale : widest) scale = symmetric_scale(scale, DType::int4);

  std::vector<float> best = widest;
  std::vector<double> least(best.size(), infinity);
  for (const float share : {1.0F, 0.96F, 0.92F, 0.875F, 0.84F, 0.8F}) {
    std::vector<double> errors(best.size());
    for (std::int64_t i = 0, count = floats.count(); i < count; ++i) {
      const std::int64_t block = block_of(i);
      const float real = floats.data<float>()[i];
      const float scale = widest[block] * share;
      const double error = real - Dequantize{scale}(Quantize{scale, {0, -8, 7}}(real));
      errors[block] += error * error;
    }
    for (std::size_t block = 0; block < best.size(); ++block) {
      if (errors[block] >= least[block]) continue;
      least[block] = errors[block];
      best[block] = widest[block] * share;
    }
  }
  return quantize(floats, DType::int4, QuantParams::per_block(axis, int4_block_size, best));
}

QuantizedTensor bias_codes(const Tensor& floats, const TensorType& input,
                           const QuantParams& weights) {
  const DType dtype = is_8_bit(input.dtype) ? DType::int32 : DType::int64;
  const float room = dtype == DType::int32 ? 0x1p30F : 0x1p60F;
  std::vector<float> scales(floats.count());
  for (std::int64_t c = 0; c < floats.count(); ++c) {
    scales[c] = input.quant.scale() * weights.scale(c);
    const bool fits = scales[c] >= 0x1p-126F && is_finite(scales[c]) &&
                      magnitude(floats.data<float>()[c] / scales[c]) < room;
    if (!fits) return floats;
  }
  return quantize(floats.reshaped({floats.count()}), dtype, QuantParams::per_axis(0, scales));
}

}  // namespace kvant::core
