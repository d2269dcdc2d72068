#include "layers/quant/linear_quantization.h"

#include "base/limits.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

void settle_parameters(ParameterLayout& layout, Signature& signature, const Operand& reals,
                       const Operand& codes) {
  require(reals.dtype == DType::float32 && is_integer(codes.dtype) && !codes.quant,
          "it converts between float32 and plain integers, not ", reals.dtype, " and ",
          codes.dtype);
  const Shape& shape = signature.input(0).shape;
  const Operand& scales = signature.input(1);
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
  if (signature.has_input(2)) {
    const Operand& zeros = signature.input(2);
    require(zeros.same_encoding(codes) && zeros.count() == scales.count(), "its zero points are ",
            zeros, "; expected ", codes.dtype, scales.shape);
  }
  signature.outputs[0].shape = shape;
}

// Calls `convert(buffers, element, scale, zero point)` for each element.
template <class Convert>
Kernel parameter_kernel(const ParameterLayout& layout, const Signature& signature,
                        const Convert& convert) {
  const Shape& shape = signature.input(0).shape;
  const ParameterIndex parameter_of(layout.scheme(signature.input(1).shape),
                                    static_cast<int>(layout.axis), layout.block_size, shape);
  const bool has_zeros = signature.has_input(2);
  const DType zero_type = has_zeros ? signature.input(2).dtype : DType::int32;
  return {.run = [=, count = shape.count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t p = parameter_of(i);
      const std::int64_t zero = has_zeros ? load_integer(zero_type, buffers.input(2), p) : 0;
      convert(buffers, i, buffers.input<float>(1)[p], static_cast<std::int32_t>(zero));
    }
  }};
}

}  // namespace

void ParameterLayout::fields(Fields& fields) {
  fields("axis", axis);
  fields("block_size", block_size);
}

QuantParams::Scheme ParameterLayout::scheme(const Shape& scales) const {
  if (scales.count() == 1) return QuantParams::Scheme::per_tensor;
  return block_size == 0 ? QuantParams::Scheme::per_axis : QuantParams::Scheme::per_block;
}

void QuantizeLinear::infer(Signature& signature) {
  signature.expect(2, 3);
  settle_parameters(layout, signature, signature.input(0), signature.output());
}

Kernel QuantizeLinear::reference(const Signature& signature) const {
  const DType dtype = signature.output().dtype;
  return parameter_kernel(
      layout, signature,
      [dtype, lowest = lowest_code(dtype), highest = highest_code(dtype)](
          const Buffers& buffers, std::int64_t i, float scale, std::int32_t zero_point) {
        const Quantize quantize{scale, {zero_point, lowest, highest}};
        store_integer(dtype, buffers.output(), i, quantize(buffers.input<float>(0)[i]));
      });
}

void DequantizeLinear::infer(Signature& signature) {
  signature.expect(2, 3);
  settle_parameters(layout, signature, signature.output(), signature.input(0));
}

Kernel DequantizeLinear::reference(const Signature& signature) const {
  return parameter_kernel(layout, signature,
                          [dtype = signature.input(0).dtype](const Buffers& buffers, std::int64_t i,
                                                             float scale, std::int32_t zero_point) {
                            buffers.output<float>()[i] = Dequantize{
                                scale, zero_point}(load_integer(dtype, buffers.input(0), i));
                          });
}

void DynamicQuantize::infer(Signature& signature) {
  signature.expect(1, 1, 3);
  const TensorType byte{DType::uint8};
  require(signature.input(0).dtype == DType::float32 && signature.output(0).same_encoding(byte) &&
              signature.output(1).dtype == DType::float32 &&
              signature.output(2).same_encoding(byte),
          "it takes float32 to plain uint8 codes, a float32 scale and a uint8 zero point");
  signature.outputs[0].shape = signature.input(0).shape;
  signature.outputs[1].shape = {};
  signature.outputs[2].shape = {};
}

Kernel DynamicQuantize::reference(const Signature& signature) const {
  return {.run = [count = signature.input(0).count()](const Buffers& buffers) {
    const auto* reals = buffers.input<float>(0);
    const Quantize quantize = dynamic_quantizer_of(reals, count);
    for (std::int64_t i = 0; i < count; ++i) {
      buffers.output<std::uint8_t>(0)[i] = static_cast<std::uint8_t>(quantize(reals[i]));
    }
    *buffers.output<float>(1) = quantize.scale;
    *buffers.output<std::uint8_t>(2) = static_cast<std::uint8_t>(quantize.rounding.zero_point);
  }};
}

}  // namespace kvant::core
