#include "tensor/tensor_type.h"

#include "base/error.h"
#include "tensor/elements.h"

namespace kvant::core {

bool TensorType::has_faithful_codes() const {
  return is_narrow_codes() && quant.scale() >= 0x1p-100F && quant.scale() <= 0x1p100F;
}

Quantize TensorType::quantizer(std::int64_t parameter) const {
  return {quant.scale(parameter),
          {quant.zero_point(parameter), lowest_code(dtype), highest_code(dtype)}};
}

Dequantize TensorType::dequantizer(std::int64_t parameter) const {
  return {quant.scale(parameter), quant.zero_point(parameter)};
}

void TensorType::read_floats(const void* data, float* floats) const {
  const std::int64_t size = count();
  if (!quant) {
    for (std::int64_t i = 0; i < size; ++i) floats[i] = load_float(dtype, data, i);
    return;
  }
  const ParameterIndex parameter_of(quant, shape);
  const float* scales = quant.scales().data();
  const std::int32_t* zero_points = quant.zero_points().data();
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t p = parameter_of(i);
    floats[i] = Dequantize{scales[p], zero_points[p]}(load_integer(dtype, data, i));
  }
}

void TensorType::write_floats(const float* floats, void* data) const {
  const std::int64_t size = count();
  if (is_float(dtype)) {
    for (std::int64_t i = 0; i < size; ++i) store_float(dtype, data, i, floats[i]);
    return;
  }
  const ParameterIndex parameter_of(quant, shape);
  const float* scales = quant.scales().data();
  const std::int32_t* zero_points = quant.zero_points().data();
  const std::int64_t lowest = lowest_code(dtype);
  const std::int64_t highest = highest_code(dtype);
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t p = parameter_of(i);
    store_integer(dtype, data, i,
                  Quantize{scales[p], {zero_points[p], lowest, highest}}(floats[i]));
  }
}

std::string to_text(const TensorType& type) {
  return type.quant ? text(type.dtype, type.shape, " (", type.quant, ")")
                    : text(type.dtype, type.shape);
}

}  // namespace kvant::core
