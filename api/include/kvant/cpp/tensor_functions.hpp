// Tensor functions. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_TENSOR_FUNCTIONS_HPP
#define KVANT_CPP_TENSOR_FUNCTIONS_HPP

#include <kvant/kvant.h>

#include <cstdint>
#include <kvant/cpp/settings.hpp>
#include <kvant/cpp/tensor.hpp>
#include <vector>

namespace kvant {

namespace detail {

// Calls a C function whose last arguments are the settings and a new tensor.
template <class Function, class... Arguments>
Tensor compute(const Settings& settings, Function function, Arguments... arguments) {
  const kvant_settings plain = to_c(settings);
  return Tensor(make(kvant_tensor_free, function, arguments..., &plain));
}

}  // namespace detail

// The parameters as numbers, as tensors of one element, or with one element for each of a list.
inline QuantizedTensor quantize_per_tensor(const Tensor& x, float scale, std::int32_t zero_point,
                                           DType dtype, const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_tensor, x.get(), scale, zero_point,
                         detail::to_c(dtype));
}
inline QuantizedTensor quantize_per_tensor(const Tensor& x, const Tensor& scale,
                                           const Tensor& zero_point, DType dtype,
                                           const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_tensor_by_tensors, x.get(), scale.get(),
                         zero_point.get(), detail::to_c(dtype));
}
inline std::vector<QuantizedTensor> quantize_per_tensor(const std::vector<Tensor>& tensors,
                                                        const Tensor& scales,
                                                        const Tensor& zero_points, DType dtype,
                                                        const Settings& settings = {}) {
  const kvant_settings plain = detail::to_c(settings);
  std::vector<kvant_tensor*> made(tensors.size());
  detail::check(kvant_quantize_per_tensor_list(detail::to_c(tensors).data(), tensors.size(),
                                               scales.get(), zero_points.get(), detail::to_c(dtype),
                                               &plain, made.data()));
  std::vector<QuantizedTensor> results;
  results.reserve(made.size());
  for (kvant_tensor* tensor : made) results.emplace_back(detail::own(tensor));
  return results;
}

inline QuantizedTensor quantize_per_channel(const Tensor& x, const Tensor& scales,
                                            const Tensor& zero_points, int axis, DType dtype,
                                            const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_channel, x.get(), scales.get(),
                         zero_points.get(), axis, detail::to_c(dtype));
}
inline QuantizedTensor quantize_per_block(const Tensor& x, const Tensor& scales,
                                          const Tensor& zero_points, int axis,
                                          std::int64_t block_size, DType dtype,
                                          const Settings& settings = {}) {
  return detail::compute(settings, kvant_quantize_per_block, x.get(), scales.get(),
                         zero_points.get(), axis, block_size, detail::to_c(dtype));
}
inline Tensor dequantize(const Tensor& x, const Settings& settings = {}) {
  return detail::compute(settings, kvant_dequantize, x.get());
}
inline QuantizedTensor requantize(const Tensor& x, const Quantization& output, DType dtype,
                                  const Settings& settings = {}) {
  const kvant_quantization plain = detail::to_c(output);
  return detail::compute(settings, kvant_requantize, x.get(), detail::to_c(dtype), &plain);
}

inline Quantization choose_quantization(float min, float max, DType dtype, bool symmetric = false) {
  Quantization chosen = Quantization::per_tensor(1);
  detail::check(kvant_choose_quantization(min, max, detail::to_c(dtype), symmetric ? 1 : 0,
                                          chosen.scales.data(), chosen.zero_points.data()));
  return chosen;
}

inline QuantizedTensor leaky_relu(const Tensor& x, float alpha, const Quantization& output,
                                  DType dtype, const Settings& settings = {}) {
  const kvant_quantization plain = detail::to_c(output);
  return detail::compute(settings, kvant_leaky_relu, x.get(), alpha, detail::to_c(dtype), &plain);
}
inline QuantizedTensor matmul(const Tensor& left, const Tensor& right, const Quantization& output,
                              DType dtype, const Settings& settings = {}) {
  const kvant_quantization plain = detail::to_c(output);
  return detail::compute(settings, kvant_matmul, left.get(), right.get(), detail::to_c(dtype),
                         &plain);
}
// With a float32 result.
inline Tensor matmul(const Tensor& left, const Tensor& right, const Settings& settings = {}) {
  return detail::compute(settings, kvant_matmul, left.get(), right.get(), KVANT_FLOAT32, nullptr);
}

// One range for the whole tensor, or one for each channel along `axis`.
struct FakeRanges {
  std::vector<float> min;
  std::vector<float> max;
  int bits = 8;
  bool narrow_range = false;
  int axis = -1;

  // The form with f(-x) = -f(x), ties apart.
  static FakeRanges symmetric(const std::vector<float>& limits, int bit_count = 8,
                              int channel_axis = -1) {
    FakeRanges ranges{limits, limits, bit_count, true, channel_axis};
    for (float& value : ranges.min) value = -value;
    return ranges;
  }
};

struct FakeGradients {
  Tensor dx;
  Tensor dmin;
  Tensor dmax;
};

namespace detail {

inline kvant_fake_ranges to_c(const FakeRanges& ranges) {
  require(ranges.min.size() == ranges.max.size(), "expected as many values of min as of max");
  require(ranges.bits != 0, "expected 2 to 16 bits");
  return {sizeof(kvant_fake_ranges),
          ranges.min.size(),
          ranges.min.data(),
          ranges.max.data(),
          ranges.axis,
          ranges.bits,
          ranges.narrow_range ? KVANT_NARROW_RANGE : KVANT_FULL_RANGE};
}

}  // namespace detail

inline Tensor fake_quantize(const Tensor& x, const FakeRanges& ranges,
                            const Settings& settings = {}) {
  const kvant_fake_ranges plain = detail::to_c(ranges);
  return detail::compute(settings, kvant_fake_quantize, x.get(), &plain);
}
inline FakeGradients fake_quantize_gradients(const Tensor& x, const Tensor& dy,
                                             const FakeRanges& ranges,
                                             const Settings& settings = {}) {
  const kvant_fake_ranges plain_ranges = detail::to_c(ranges);
  const kvant_settings plain = detail::to_c(settings);
  kvant_tensor* dx = nullptr;
  kvant_tensor* dmin = nullptr;
  kvant_tensor* dmax = nullptr;
  detail::check(
      kvant_fake_quantize_gradients(x.get(), dy.get(), &plain_ranges, &plain, &dx, &dmin, &dmax));
  return {detail::own(dx), detail::own(dmin), detail::own(dmax)};
}

}  // namespace kvant

#endif
