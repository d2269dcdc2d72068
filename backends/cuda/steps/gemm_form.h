#pragma once

#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/step.h"
#include "layers/nn/matmul.h"
#include "layers/nn/window.h"

namespace kvant::core::cuda {

// A convolution or matmul as a list of items, each a window of left elements times a right matrix.
// A matmul's rows are the pixels of a window with one tap.
struct GemmForm {
  GemmSpec product;
  WindowGeometry geometry;
  bool is_transposed = false;
  bool is_matmul = false;  // the items then share their output columns

  Shape items;
  Ints left_strides;      // in left items
  Ints right_strides;     // in matrices
  std::int64_t rows = 1;  // these three are of one item
  std::int64_t columns = 1;
  std::int64_t channels = 1;

  // In elements.
  std::int64_t left_item_stride = 0;
  std::int64_t left_pixel_stride = 0;
  std::int64_t left_term_stride = 1;
  std::int64_t right_column_stride = 0;
  std::int64_t right_term_stride = 1;

  static std::optional<GemmForm> of(const Layer& layer, const Operands& operands);

  std::int64_t depth() const { return product.layout().depth; }
  std::int64_t matrices() const { return product.right().count() / (columns * depth()); }
  std::int64_t output_column(std::int64_t matrix, std::int64_t column) const {
    return is_matmul ? column : matrix * columns + column;
  }
  std::int64_t right_element(std::int64_t matrix, std::int64_t column, std::int64_t term) const {
    return matrix * columns * depth() + column * right_column_stride + term * right_term_stride;
  }
  // Names the arrangement of the right operand, for the weight cache.
  Ints right_layout() const;

  GemmItems kernel_items() const;
  GemmOutput kernel_output(StepBuilder& step) const;
  Requantization ending(const Operands& operands, std::int64_t output_column) const;
};

// Whether `launch_byte_gemm` can run it: sums of bytes that fit 32 bits, over a plane.
bool multiplies_bytes(const GemmForm& form, const Operands& operands);
void launch_byte_gemm(StepBuilder& step, const GemmForm& form);
// Empty unless its weights are one constant matrix of bytes.
std::function<void(StepBuilder&)> plan_dynamic_matmul(const MatMul& layer, const GemmForm& form,
                                                      const Operands& operands);
// Of those that multiply bytes, a convolution with one input channel in each group.
void launch_depthwise(StepBuilder& step, const GemmForm& form);

}  // namespace kvant::core::cuda
