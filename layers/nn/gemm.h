#pragma once

#include "layers/core/fields.h"
#include "layers/core/float_kernel.h"

namespace kvant::core {

// What convolutions and matmuls share: inputs (left, right, optional bias), and how a sum of
// products becomes an output.
struct GemmOptions {
  // Quantizes a float left operand to uint8 while running, by the range of the whole tensor or of
  // each row (for a convolution, each item of the batch). The right operand must be codes.
  enum class Dynamic : std::uint8_t { off, per_tensor, per_row };

  Clamp clamp;
  Dynamic dynamic = Dynamic::off;

  void fields(Fields& fields);
};

// The end of one output column's exact sum: `scale_sum(float(sum + integer_bias), multiplier,
// bias)`.
struct Requantization {
  std::int64_t integer_bias = 0;
  float multiplier = 1;
  float bias = 0;
};

// The arithmetic of one convolution or matmul.
//
// It is exact when both operands are integers whose parameters do not change along the sum, and
// the output is floats, plain integers or per-tensor codes. Otherwise operands are dequantized,
// summed in order from zero by fused multiply-adds (padding included), and the bias is added last.
class GemmSpec {
 public:
  struct Layout {
    std::int64_t depth = 0;    // terms in each sum
    std::int64_t columns = 0;  // output channels
    int left_row_axis = -1;    // the axis, if any, along which the left operand's scales may vary
    int right_column_axis = -1;
  };

  GemmSpec(const GemmOptions& options, const Operands& operands, const Layout& layout);

  bool is_exact() const { return exact_; }
  const Layout& layout() const { return layout_; }
  const GemmOptions& options() const { return options_; }
  bool is_dynamic() const { return options_.dynamic != GemmOptions::Dynamic::off; }
  const TensorType& left() const { return left_; }
  const TensorType& right() const { return right_; }
  const TensorType& output() const { return output_; }
  bool has_bias() const { return bias_.has_value(); }
  const std::optional<TensorType>& bias() const { return bias_; }

  // The most that an exact sum can be in size, without its bias.
  double largest_sum() const { return largest_sum_; }
  // `bias_data` is the bytes of input 2, if there is one.
  Requantization ending(std::int64_t column, float left_scale, const void* bias_data) const;
  std::vector<Requantization> requantizations(float left_scale, const void* bias_data) const;
  float real_bias(std::int64_t column, const void* bias_data) const;

 private:
  class RequantizationRule;

  GemmOptions options_;
  Layout layout_;
  TensorType left_;
  TensorType right_;
  TensorType output_;
  std::optional<TensorType> bias_;
  bool exact_ = false;
  double largest_sum_ = 0;
};

// Where the terms of each sum lie, for the reference computation. Outputs are [rows, columns].
struct GemmIndexing {
  std::int64_t rows = 0;
  std::int64_t groups = 1;  // of columns that read the same left terms
  // Lists the left operand's `depth` elements for a row and group; -1 stands for a zero.
  // A row's groups come in order, each finding the list of the one before.
  std::function<void(std::int64_t row, std::int64_t group, std::int64_t* elements)> left_elements;
  // The right operand's elements are start + column * column_stride + term * term_stride.
  std::function<std::int64_t(std::int64_t row)> right_start;
  std::int64_t column_stride = 0;
  std::int64_t term_stride = 1;
  // The left operand splits into this many runs for `Dynamic::per_row`, as do the rows.
  std::int64_t dynamic_rows = 1;
};

Kernel gemm_reference(const GemmSpec& product, GemmIndexing terms);

}  // namespace kvant::core
