#include "layers/quant/linear_quantization.h"

#include "base/limits.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

void resolve_parameters(ParameterLayout& layout, Operands& operands, const Operand& floats,
                        const Operand& codes) {
  require(floats.dtype == DType::float32 && is_integer(codes.dtype) && !codes.quant,
          "it converts between float32 and plain integers, not ", floats.dtype, " and ",
          codes.dtype);
  const Shape& shape = operands.input(0).shape;
  const Operand& scales = operands.input(1);
  require(scales.dtype == DType::float32, "its scales are ", scales, "; expected float32");
  require(layout.block_size >= 0 && layout.block_size <= max_elements, "its block size is ",
          layout.block_size, "; expected 0 to ", max_elements);
  if (layout.scheme(scales.shape) != QuantParams::Scheme::per_tensor) {
    layout.axis = shape.resolve_axis(layout.axis);
    const std::int64_t length = shape[layout.axis];
    const Shape expected = layout.block_size == 0
                               ? Shape{length}
                               : shape.with(layout.axis, divide_up(length, layout.block_size));
    require(scales.shape == expected, "its scales are ", scales.shape, "; the input ", shape,
            " needs ", expected, " for axis ", layout.axis);
  }
  if (operands.has_input(2)) {
    const Operand& zeros = operands.input(2);
    require(zeros.same_encoding(codes) && zeros.count() == scales.count(), "its zero points are ",
            zeros, "; expected ", codes.dtype, scales.shape);
  }
  operands.outputs[0].shape = shape;
}

// Calls `convert(buffers, element, scale, zero point)` for each element.
template <class Convert>
KVANT_SETUP Kernel parameter_kernel(const ParameterLayout& layout, const Operands& operands,
                                    const Convert& convert) {
  const Shape& shape = operands.input(0).shape;
  const ParameterIndex parameter_of(layout.scheme(operands.input(1).shape),
                                    static_cast<int>(layout.axis), layout.block_size, shape);
  const bool has_zeros = operands.has_input(2);
  const DType zero_type = has_zeros ? operands.input(2).dtype : DType::int32;
  return {.run = [=, count = shape.count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t p = parameter_of(i);
      const std::int64_t zero = has_zeros ? load_integer(zero_type, buffers.input(2), p) : 0;
      convert(buffers, i, buffers.input<float>(1)[p], static_cast<std::int32_t>(zero));
    }
  }};
}

}  // namespace

KVANT_SETUP void ParameterLayout::fields(Fields& fields) {
  fields("axis", axis);
  fields("block_size", block_size);
}

QuantParams::Scheme ParameterLayout::scheme(const Shape& scales) const {
  if (scales.count() == 1) return QuantParams::Scheme::per_tensor;
  return block_size == 0 ? QuantParams::Scheme::per_axis : QuantParams::Scheme::per_block;
}

KVANT_SETUP void QuantizeLinear::infer(Operands& operands) {
  operands.expect(2, 3);
  resolve_parameters(layout, operands, operands.input(0), operands.output());
}

KVANT_SETUP Kernel QuantizeLinear::reference(const Operands& operands) const {
  const DType dtype = operands.output().dtype;
  return parameter_kernel(
      layout, operands,
      [dtype, lowest = lowest_code(dtype), highest = highest_code(dtype)](
          const Buffers& buffers, std::int64_t i, float scale, std::int32_t zero_point) {
        const Quantize quantize{scale, {zero_point, lowest, highest}};
        store_integer(dtype, buffers.output(), i, quantize(buffers.input<float>(0)[i]));
      });
}

KVANT_SETUP void DequantizeLinear::infer(Operands& operands) {
  operands.expect(2, 3);
  resolve_parameters(layout, operands, operands.output(), operands.input(0));
}

KVANT_SETUP Kernel DequantizeLinear::reference(const Operands& operands) const {
  return parameter_kernel(layout, operands,
                          [dtype = operands.input(0).dtype](const Buffers& buffers, std::int64_t i,
                                                            float scale, std::int32_t zero_point) {
                            buffers.output<float>()[i] = Dequantize{
                                scale, zero_point}(load_integer(dtype, buffers.input(0), i));
                          });
}

KVANT_SETUP void DynamicQuantize::infer(Operands& operands) {
  operands.expect(1, 1, 3);
  const TensorType byte{DType::uint8};
  require(operands.input(0).dtype == DType::float32 && operands.output(0).same_encoding(byte) &&
              operands.output(1).dtype == DType::float32 && operands.output(2).same_encoding(byte),
          "it takes float32 to plain uint8 codes, a float32 scale and a uint8 zero point");
  operands.outputs[0].shape = operands.input(0).shape;
  operands.outputs[1].shape = {};
  operands.outputs[2].shape = {};
}

KVANT_SETUP Kernel DynamicQuantize::reference(const Operands& operands) const {
  return {.run = [count = operands.input(0).count()](const Buffers& buffers) {
    const auto* floats = buffers.input<float>(0);
    const Quantize quantize = dynamic_quantizer_of(floats, count);
    for (std::int64_t i = 0; i < count; ++i) {
      buffers.output<std::uint8_t>(0)[i] = static_cast<std::uint8_t>(quantize(floats[i]));
    }
    *buffers.output<float>(1) = quantize.scale;
    *buffers.output<std::uint8_t>(2) = static_cast<std::uint8_t>(quantize.rounding.zero_point);
  }};
}

}  // namespace kvant::core
