#include "layers/product.h"

#include <algorithm>
#include <cmath>

#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Integers of up to 16 bits, or plain int32, with at most one scale per row or column.
bool sums_exactly(const TensorType& operand, int free_axis) {
  if (is_float(operand.dtype)) return false;
  if (!operand.quant) return true;
  const bool constant_along_sum =
      operand.quant.is_per_tensor() || (operand.quant.scheme() == QuantParams::Scheme::per_axis &&
                                        operand.quant.axis() == free_axis);
  return constant_along_sum && bits_of(operand.dtype) <= 16;
}

// Plain integers, or codes that only have zero points.
bool is_unscaled(const TensorType& operand) {
  const QuantParams::Scales& scales = operand.quant.scales();
  return std::all_of(scales.begin(), scales.end(), [](float scale) { return scale == 1; });
}

double code_span(DType dtype) { return std::ldexp(1.0, bits_of(dtype)) - 1; }

}  // namespace

void ProductOptions::fields(Fields& fields) {
  clamp.fields(fields);
  fields.choice("dynamic", dynamic, {"off", "per_tensor", "per_row"});
}

Product::Product(const ProductOptions& options, const Signature& signature, const Layout& layout)
    : options_(options),
      layout_(layout),
      left_(signature.input(0)),
      right_(signature.input(1)),
      output_(signature.output()) {
  options.clamp.check();
  if (signature.has_input(2)) {
    const Operand& bias = signature.input(2);
    bias_ = bias;
    require(bias.count() == layout.columns &&
                (bias.shape.rank() == 0 || bias.shape[-1] == bias.count()),
            "its bias is ", bias, "; expected ", layout.columns, " values");
  }
  for (const TensorType* operand : {&left_, &right_}) {
    if (!operand->is_real() && (!is_integer(operand->dtype) || bits_of(operand->dtype) > 32)) {
      fail(Fault::unsupported, "it cannot multiply plain ", operand->dtype);
    }
  }
  exact_ = (is_dynamic() || sums_exactly(left_, layout.left_row_axis)) &&
           sums_exactly(right_, layout.right_column_axis) && output_.quant.has_one_scale();
  require(!is_dynamic() || (exact_ && left_.dtype == DType::float32 && output_.is_real()),
          "dynamic quantization needs a float32 input and weights with one scale per output "
          "channel, not ",
          left_, " and ", right_);
  require(output_.is_real() || (exact_ && is_unscaled(left_) && is_unscaled(right_) && !bias_ &&
                                options.clamp.is_open() && is_integer(output_.dtype)),
          "a plain ", output_.dtype,
          " output needs unscaled integer inputs and no bias or activation");
  largest_sum_ = static_cast<double>(layout.depth) *
                 code_span(is_dynamic() ? DType::uint8 : left_.dtype) * code_span(right_.dtype);
}

float Product::real_bias(std::int64_t column, const void* bias_data) const {
  if (!bias_) return 0;
  if (!bias_->quant) return load_float(bias_->dtype, bias_data, column);
  const std::int64_t parameter = ParameterIndex(bias_->quant, bias_->shape)(column);
  return bias_->dequantizer(parameter)(load_integer(bias_->dtype, bias_data, column));
}

SumEnding Product::ending(std::int64_t column, float left_scale, const void* bias_data) const {
  const double sum_scale = static_cast<double>(left_scale) * right_.quant.scale(column);
  const double output_scale = output_.quant.scale();
  SumEnding ending{.multiplier = scale_ratio(sum_scale, output_scale)};
  if (!bias_) return ending;

  if (bias_->quant && bias_->quant.block_size() == 0 && !is_dynamic()) {
    // Files round the product of the scales in several ways, all within a few last places.
    const bool same_scale =
        std::abs(bias_->quant.scale(column) - sum_scale) <= std::abs(sum_scale) * 0x1p-21;
    const std::int64_t code = load_integer(bias_->dtype, bias_data, column);
    const double room = is_8_bit(left_.dtype) || is_4_bit(left_.dtype) ? 0x1p31 : 0x1p62;
    if (same_scale && bias_->quant.zero_point(column) == 0 &&
        largest_sum_ + std::abs(static_cast<double>(code)) < room) {
      ending.integer_bias = code;
      return ending;
    }
  }
  ending.bias = scale_ratio(real_bias(column, bias_data), output_scale);
  return ending;
}

}  // namespace kvant::core
