#include "backends/cuda/steps/gemm_form.h"

#include "backends/cuda/steps/describe.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"

namespace kvant::core::cuda {
namespace {

template <class Windowed>
GemmForm window_form(const Windowed& layer, const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  GemmForm form{.product = layer.product(operands),
                .geometry = layer.window.geometry(input, output),
                .is_transposed = std::is_same_v<Windowed, TransposedConvolution>,
                .items = {layer.groups},
                .left_strides = {1},
                .right_strides = {1},
                .rows = output.count() / output[-1],
                .columns = output[-1] / layer.groups,
                .channels = input[-1] / layer.groups,
                .left_pixel_stride = input[-1]};
  form.left_item_stride = form.channels;
  form.right_column_stride = form.depth();
  return form;
}

GemmForm matmul_form(const MatMul& layer, const Operands& operands) {
  const MatMulGeometry sizes = layer.geometry(operands);
  GemmForm form{.product = layer.product(operands),
                .is_matmul = true,
                .rows = sizes.rows,
                .columns = sizes.columns,
                .channels = sizes.depth,
                .left_item_stride = sizes.rows * sizes.depth,
                .left_pixel_stride = layer.transpose_left ? 1 : sizes.depth,
                .left_term_stride = layer.transpose_left ? sizes.rows : 1,
                .right_column_stride = layer.transpose_right ? sizes.depth : 1,
                .right_term_stride = layer.transpose_right ? 1 : sizes.columns};
  if (form.matrices() == 1 && !layer.transpose_left) {
    form.rows *= sizes.batch.count();
  } else {
    form.items = sizes.batch;
    for (int axis = 0; axis < sizes.batch.rank(); ++axis) {
      form.left_strides.push_back(sizes.left_strides[axis] / form.left_item_stride);
      form.right_strides.push_back(sizes.right_strides[axis] / (sizes.columns * sizes.depth));
    }
  }
  form.geometry.axes[2].input = form.geometry.axes[2].output = form.rows;
  return form;
}

}  // namespace

std::optional<GemmForm> GemmForm::of(const Layer& layer, const Operands& operands) {
  if (const auto* convolution = layer.as<Convolution>()) return window_form(*convolution, operands);
  if (const auto* spreading = layer.as<TransposedConvolution>())
    return window_form(*spreading, operands);
  if (const auto* matmul = layer.as<MatMul>()) return matmul_form(*matmul, operands);
  return std::nullopt;
}

Ints GemmForm::right_layout() const {
  return {is_matmul ? 1 : 0, columns, channels, depth(), right_column_stride, right_term_stride};
}

GemmItems GemmForm::kernel_items() const {
  Ints left_starts = left_strides;
  for (std::int64_t& stride : left_starts) stride *= left_item_stride;
  return {.starts = walk_of(items.dims(), left_starts, right_strides),
          .rows = static_cast<std::uint32_t>(rows),
          .columns = Rows::of(columns),
          .channels = static_cast<std::uint32_t>(channels),
          .pixel_stride = static_cast<std::uint32_t>(left_pixel_stride),
          .output_item_stride = static_cast<std::uint32_t>(is_matmul ? rows * columns : columns),
          .output_row_stride = static_cast<std::uint32_t>(product.layout().columns)};
}

GemmOutput GemmForm::kernel_output(StepBuilder& step) const {
  const Clamp& clamp = product.options().clamp;
  return {.coding = coding_of(product.output(), product.is_exact() ? clamp : Clamp{}),
          .limits = limits_of(clamp),
          .keeps_sums = !product.output().is_real(),
          .table = step.fused_table()};
}

Requantization GemmForm::ending(const Operands& operands, std::int64_t output_column) const {
  const void* bias = product.has_bias() ? operands.input(2).constant_data() : nullptr;
  if (!product.is_exact()) return {.bias = product.real_bias(output_column, bias)};
  return product.ending(output_column, product.left().quant.scale(), bias);
}

}  // namespace kvant::core::cuda
