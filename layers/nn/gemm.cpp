#include "layers/nn/gemm.h"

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
  for (std::int64_t i = 0, count = operand.quant.count(); i < count; ++i) {
    if (operand.quant.scale(i) != 1) return false;
  }
  return true;
}

double code_span(DType dtype) { return std::ldexp(1.0, bits_of(dtype)) - 1; }

}  // namespace

void GemmOptions::fields(Fields& fields) {
  clamp.fields(fields);
  fields.choice("dynamic", dynamic, {"off", "per_tensor", "per_row"});
}

GemmSpec::GemmSpec(const GemmOptions& options, const Operands& operands, const Layout& layout)
    : options_(options),
      layout_(layout),
      left_(operands.input(0)),
      right_(operands.input(1)),
      output_(operands.output()) {
  options.clamp.check();
  if (operands.has_input(2)) {
    const Operand& bias = operands.input(2);
    bias_ = bias;
    require(bias.count() == layout.columns &&
                (bias.shape.rank() == 0 || bias.shape[-1] == bias.count()),
            "its bias is ", bias, "; expected ", layout.columns, " values");
  }
  for (const TensorType* operand : {&left_, &right_}) {
    if (!operand->is_real() &&
        (!is_integer(operand->dtype) || highest_code(operand->dtype) > INT32_MAX)) {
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

float GemmSpec::real_bias(std::int64_t column, const void* bias_data) const {
  if (!bias_) return 0;
  // Never -0, so that the sign of a sum of zero is lost, and kernels may skip terms of zero.
  if (!bias_->quant) return load_float(bias_->dtype, bias_data, column) + 0.0F;
  const std::int64_t parameter = ParameterIndex(bias_->quant, bias_->shape)(column);
  return bias_->dequantizer(parameter)(load_integer(bias_->dtype, bias_data, column)) + 0.0F;
}

// Holds what is the same for all columns, since a model has tens of thousands.
class GemmSpec::RequantizationRule {
 public:
  RequantizationRule(const GemmSpec& product, float left_scale, const void* bias_data)
      : product_(product),
        bias_data_(bias_data),
        left_scale_(left_scale),
        output_scale_(product.output_.quant.scale()),
        right_scales_(product.right_.quant.scales()) {
    const std::optional<TensorType>& bias = product.bias_;
    if (!bias || !bias->quant || bias->quant.block_size() != 0 || product.is_dynamic()) return;
    bias_scales_ = bias->quant.scales();
    bias_zero_points_ = bias->quant.zero_points();
    room_ = is_8_bit(product.left_.dtype) || is_4_bit(product.left_.dtype) ? 0x1p31 : 0x1p62;
  }

  [[gnu::always_inline]] Requantization operator()(std::int64_t column) const {
    const auto entry = [&](auto list) { return list[list.size() == 1 ? 0 : column]; };
    const double sum_scale = left_scale_ * entry(right_scales_);
    Requantization ending{.multiplier = scale_ratio(sum_scale, output_scale_)};
    if (!product_.bias_) return ending;

    if (!bias_scales_.empty()) {
      // Files round the product of the scales in several ways, all within a few last places.
      const bool same_scale =
          std::abs(entry(bias_scales_) - sum_scale) <= std::abs(sum_scale) * 0x1p-21;
      const std::int64_t code = load_integer(product_.bias_->dtype, bias_data_, column);
      if (same_scale && entry(bias_zero_points_) == 0 &&
          product_.largest_sum_ + std::abs(static_cast<double>(code)) < room_) {
        ending.integer_bias = code;
        return ending;
      }
    }
    ending.bias = scale_ratio(product_.real_bias(column, bias_data_), output_scale_);
    return ending;
  }

 private:
  const GemmSpec& product_;
  const void* bias_data_;
  double left_scale_;
  double output_scale_;
  std::span<const float> right_scales_;
  // Empty unless the bias could join the sum.
  std::span<const float> bias_scales_;
  std::span<const std::int32_t> bias_zero_points_;
  double room_ = 0;
};

Requantization GemmSpec::ending(std::int64_t column, float left_scale,
                                const void* bias_data) const {
  return RequantizationRule(*this, left_scale, bias_data)(column);
}

std::vector<Requantization> GemmSpec::requantizations(float left_scale,
                                                      const void* bias_data) const {
  const RequantizationRule rule(*this, left_scale, bias_data);
  std::vector<Requantization> all(layout_.columns);
  for (std::int64_t column = 0; column < std::ssize(all); ++column) all[column] = rule(column);
  return all;
}

}  // namespace kvant::core
