#include "quantization/weight_codes.h"

#include <algorithm>
#include <numeric>

#include "tensor/block_types.h"
#include "tensor/elements.h"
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

QuantizedTensor int4_weights(const Tensor& floats, int axis, const Feedback& feedback) {
  Ints order(floats.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order.back());
  const Tensor rows = floats.transposed(order);
  const std::int64_t depth = rows.shape()[-1];
  const RoundedRows rounded = round_rows(rows.data<float>(), rows.count() / depth, depth,
                                         {.group = int4_block_size, .bits = 4}, feedback);
  const Tensor codes(DType::int4, rows.shape());
  for (std::int64_t i = 0; i < codes.count(); ++i)
    store_integer(DType::int4, codes.data(), i, rounded.codes[i]);
  const auto params =
      QuantParams::per_block(rows.shape().rank() - 1, int4_block_size, rounded.scales);
  return QuantizedTensor(codes, params).transposed(order);
}

Tensor block_weights(const Tensor& reals, DType dtype, const Feedback& feedback) {
  constexpr std::int64_t rows_at_once = 2048;
  const std::int64_t rows = reals.shape()[0];
  const std::int64_t depth = reals.shape()[1];
  const Tensor blocks(dtype, reals.shape());
  const BlockCodec codec({dtype, reals.shape()});
  const BlockForm& form = codec.form();
  const Grid grid{form.group(), form.bits, true, form.groups()};
  const std::int64_t row_bytes = std::ssize(reals.bytes().span()) / rows;
  std::vector<float> floats;
  for (std::int64_t first = 0; first < rows; first += rows_at_once) {
    const Shape part{min(rows_at_once, rows - first), depth};
    floats.resize(part.count());
    TensorType{reals.dtype(), part}.read_floats(reals.data<std::byte>() + first * row_bytes,
                                                floats.data());
    require(std::ranges::all_of(floats, [](float x) { return magnitude(x) < 65504; }),
            "a weight is not finite, or beyond half precision");
    const RoundedRows rounded = round_rows(floats.data(), part[0], depth, grid, feedback);
    for (std::int64_t index = 0; index < part.count() / form.terms; ++index) {
      const float* scales = &rounded.scales[index * form.groups()];
      const float shared = form.groups() > 1 ? rounded.shared_scales[index] : scales[0];
      UnpackedBlock block{.scale = narrow_to_half(shared)};
      for (int i = 0; i < form.field_count(); ++i) {
        const float factor = shared != 0 ? round_small(scales[i] / shared) : 0;
        block.fields[i] = static_cast<std::uint8_t>(static_cast<int>(factor) + form.field_zero);
      }
      for (int i = 0; i < form.terms; ++i)
        block.codes[i] =
            static_cast<std::uint8_t>(rounded.codes[index * form.terms + i] + form.zero);
      codec.write(block, first * depth / form.terms + index, blocks.data());
    }
  }
  return blocks;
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
