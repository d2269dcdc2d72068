#include "tensor/tensor_type.h"

#include "base/error.h"
#include "tensor/block_types.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Neighbouring elements mostly share theirs, and those of blocks are slow to fetch.
struct LastParameters {
  const QuantParams& params;
  std::int64_t index = -1;
  float scale = 1;
  std::int32_t zero_point = 0;

  void move_to(std::int64_t next) {
    if (next == index) return;
    index = next;
    scale = params.scale(next);
    zero_point = params.zero_point(next);
  }
};

}  // namespace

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
  if (is_block(dtype)) {
    const BlockCodec codec(*this);
    UnpackedBlock block;
    for (std::int64_t i = 0; i * codec.form().terms < size; ++i) {
      codec.read(data, i, block);
      block.dequantize(codec.form(), floats + i * codec.form().terms);
    }
    return;
  }
  if (!quant) {
    for (std::int64_t i = 0; i < size; ++i) floats[i] = load_float(dtype, data, i);
    return;
  }
  const ParameterIndex parameter_of(quant, shape);
  LastParameters last{quant};
  for (std::int64_t i = 0; i < size; ++i) {
    last.move_to(parameter_of(i));
    floats[i] = Dequantize{last.scale, last.zero_point}(load_integer(dtype, data, i));
  }
}

void TensorType::write_floats(const float* floats, void* data) const {
  const std::int64_t size = count();
  if (is_block(dtype)) fail(Fault::unsupported, "Kvant reads ", dtype, ", but does not write it");
  if (is_float(dtype)) {
    for (std::int64_t i = 0; i < size; ++i) store_float(dtype, data, i, floats[i]);
    return;
  }
  const ParameterIndex parameter_of(quant, shape);
  LastParameters last{quant};
  const std::int64_t lowest = lowest_code(dtype);
  const std::int64_t highest = highest_code(dtype);
  for (std::int64_t i = 0; i < size; ++i) {
    last.move_to(parameter_of(i));
    store_integer(dtype, data, i,
                  Quantize{last.scale, {last.zero_point, lowest, highest}}(floats[i]));
  }
}

std::string to_text(const TensorType& type) {
  return type.quant ? text(type.dtype, type.shape, " (", type.quant, ")")
                    : text(type.dtype, type.shape);
}

}  // namespace kvant::core
