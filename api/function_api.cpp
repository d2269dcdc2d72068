#include <array>

#include "api/handles.h"
#include "base/limits.h"
#include "runtime/tensor_functions.h"
#include "tensor/real_range.h"

namespace kvant::core::api {
namespace {

// The body of an entry point that makes one tensor.
template <class Make>
kvant_status making_tensor(kvant_tensor** result, const Make& make) {
  return guarded([&] {
    not_null(result, "result");
    *result = new_tensor(make());
  });
}

// All or none.
void hand_out(const std::vector<QuantizedTensor>& tensors, kvant_tensor** results) {
  std::vector<std::unique_ptr<kvant_tensor>> handles(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) handles[i].reset(new_tensor(tensors[i]));
  for (std::size_t i = 0; i < tensors.size(); ++i) results[i] = handles[i].release();
}

QuantParams::Scales scales_from(const kvant_tensor* scales) {
  return functions::scales_in(tensor_from(scales, "scales").codes());
}

QuantParams::ZeroPoints zero_points_from(const kvant_tensor* zero_points) {
  return functions::zero_points_in(tensor_from(zero_points, "zero_points").codes());
}

int axis_in(const kvant_tensor* x, std::int32_t axis) {
  return tensor_with_data(x, "x").type.shape.resolve_axis(axis);
}

QuantizedTensor converted_to(const kvant_tensor* x, kvant_dtype dtype, const QuantParams& params,
                             const kvant_settings* settings) {
  return functions::convert(tensor_from(x, "x"), {dtype_from(dtype), params},
                            settings_from(settings));
}

FakeRanges fake_ranges_from(const kvant_fake_ranges* ranges) {
  const auto given = sized_struct(not_null(ranges, "ranges"), "kvant_fake_ranges");
  require(given.count > 0 && given.count <= max_elements, "there are ", given.count,
          " ranges; expected 1, or one for each channel");
  const auto list = [&](const float* values, const char* name) {
    not_null(values, name);
    return std::vector(values, values + given.count);
  };
  const std::int64_t bits = given.bits == 0 ? 8 : given.bits;
  const auto form = enumerator<int>(given.form, KVANT_SYMMETRIC_RANGE, "form of range");
  if (form == KVANT_SYMMETRIC_RANGE) {
    return functions::symmetric_ranges(list(given.max, "max"), bits, given.axis);
  }
  return {list(given.min, "min"), list(given.max, "max"), given.axis, bits,
          form == KVANT_NARROW_RANGE};
}

}  // namespace
}  // namespace kvant::core::api

using namespace kvant::core;
using namespace kvant::core::api;

kvant_status kvant_quantize_per_tensor(const kvant_tensor* x, float scale, int32_t zero_point,
                                       kvant_dtype dtype, const kvant_settings* settings,
                                       kvant_tensor** result) {
  return making_tensor(result, [&] {
    return converted_to(x, dtype, QuantParams::per_tensor(scale, zero_point), settings);
  });
}

kvant_status kvant_quantize_per_tensor_by_tensors(const kvant_tensor* x, const kvant_tensor* scale,
                                                  const kvant_tensor* zero_point, kvant_dtype dtype,
                                                  const kvant_settings* settings,
                                                  kvant_tensor** result) {
  return kvant_quantize_per_tensor_list(&x, 1, scale, zero_point, dtype, settings, result);
}

kvant_status kvant_quantize_per_tensor_list(const kvant_tensor* const* tensors, size_t count,
                                            const kvant_tensor* scales,
                                            const kvant_tensor* zero_points, kvant_dtype dtype,
                                            const kvant_settings* settings,
                                            kvant_tensor** results) {
  return guarded([&] {
    std::vector<QuantizedTensor> operands;
    for (size_t i = 0; i < count; ++i) {
      not_null(results, "results");
      operands.push_back(tensor_from(not_null(tensors, "tensors")[i], "tensors[i]"));
    }
    hand_out(functions::quantize_each(operands, tensor_from(scales, "scales").codes(),
                                      tensor_from(zero_points, "zero_points").codes(),
                                      dtype_from(dtype), settings_from(settings)),
             results);
  });
}

kvant_status kvant_quantize_per_channel(const kvant_tensor* x, const kvant_tensor* scales,
                                        const kvant_tensor* zero_points, int32_t axis,
                                        kvant_dtype dtype, const kvant_settings* settings,
                                        kvant_tensor** result) {
  return making_tensor(result, [&] {
    const auto params =
        QuantParams::per_axis(axis_in(x, axis), scales_from(scales), zero_points_from(zero_points));
    return converted_to(x, dtype, params, settings);
  });
}

kvant_status kvant_quantize_per_block(const kvant_tensor* x, const kvant_tensor* scales,
                                      const kvant_tensor* zero_points, int32_t axis,
                                      int64_t block_size, kvant_dtype dtype,
                                      const kvant_settings* settings, kvant_tensor** result) {
  return making_tensor(result, [&] {
    const auto params = QuantParams::per_block(axis_in(x, axis), block_size, scales_from(scales),
                                               zero_points_from(zero_points));
    return converted_to(x, dtype, params, settings);
  });
}

kvant_status kvant_dequantize(const kvant_tensor* x, const kvant_settings* settings,
                              kvant_tensor** result) {
  return kvant_requantize(x, KVANT_FLOAT32, nullptr, settings, result);
}

kvant_status kvant_requantize(const kvant_tensor* x, kvant_dtype dtype,
                              const kvant_quantization* quantization,
                              const kvant_settings* settings, kvant_tensor** result) {
  return making_tensor(result,
                       [&] { return converted_to(x, dtype, params_from(quantization), settings); });
}

kvant_status kvant_leaky_relu(const kvant_tensor* x, float alpha, kvant_dtype dtype,
                              const kvant_quantization* quantization,
                              const kvant_settings* settings, kvant_tensor** result) {
  return making_tensor(result, [&] {
    return functions::leaky_relu(tensor_from(x, "x"), alpha,
                                 {dtype_from(dtype), params_from(quantization)},
                                 settings_from(settings));
  });
}

kvant_status kvant_matmul(const kvant_tensor* left, const kvant_tensor* right, kvant_dtype dtype,
                          const kvant_quantization* quantization, const kvant_settings* settings,
                          kvant_tensor** result) {
  return making_tensor(result, [&] {
    return functions::matmul(tensor_from(left, "left"), tensor_from(right, "right"),
                             {dtype_from(dtype), params_from(quantization)},
                             settings_from(settings));
  });
}

kvant_status kvant_choose_quantization(float min, float max, kvant_dtype dtype, int32_t symmetric,
                                       float* scale, int32_t* zero_point) {
  return guarded([&] {
    not_null(scale, "scale");
    not_null(zero_point, "zero_point");
    const QuantParams params = params_for_range({min, max}, dtype_from(dtype), symmetric != 0);
    *scale = params.scale();
    *zero_point = params.zero_point();
  });
}

kvant_status kvant_fake_quantize(const kvant_tensor* x, const kvant_fake_ranges* ranges,
                                 const kvant_settings* settings, kvant_tensor** result) {
  return making_tensor(result, [&] {
    return functions::fake_quantize(tensor_from(x, "x"), fake_ranges_from(ranges),
                                    settings_from(settings));
  });
}

kvant_status kvant_fake_quantize_gradients(const kvant_tensor* x, const kvant_tensor* dy,
                                           const kvant_fake_ranges* ranges,
                                           const kvant_settings* settings, kvant_tensor** dx,
                                           kvant_tensor** dmin, kvant_tensor** dmax) {
  return guarded([&] {
    const std::array places = {not_null(dx, "dx"), not_null(dmin, "dmin"), not_null(dmax, "dmax")};
    const auto gradients =
        functions::fake_quantize_gradients(tensor_from(x, "x"), tensor_from(dy, "dy"),
                                           fake_ranges_from(ranges), settings_from(settings));
    std::array<kvant_tensor*, 3> made{};
    hand_out({gradients.x, gradients.min, gradients.max}, made.data());
    for (std::size_t i = 0; i < made.size(); ++i) *places[i] = made[i];
  });
}
