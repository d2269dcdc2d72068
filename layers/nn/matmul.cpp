#include "layers/nn/matmul.h"

namespace kvant::core {
namespace {

Shape batch_of(const Shape& shape) {
  return Shape::partial(Ints(shape.dims().begin(), shape.dims().end() - min(shape.rank(), 2)));
}

Ints matrix_strides(const Shape& shape, const Shape& batch) {
  Ints strides = broadcast_strides(batch_of(shape), batch);
  for (std::int64_t& stride : strides)
    stride *= shape.count(max(shape.rank() - 2, 0), shape.rank());
  return strides;
}

// The axis of an operand that is not summed over; a vector has none.
int free_axis(const Shape& shape, bool is_last) {
  return shape.rank() < 2 ? -1 : shape.rank() - (is_last ? 1 : 2);
}

// With no strides.
MatMulGeometry matmul_sizes(const MatMul& layer, const Operands& operands) {
  const auto& [transpose_left, transpose_right, options] = layer;
  const Shape& left = operands.input(0).shape;
  const Shape& right = operands.input(1).shape;
  MatMulGeometry geometry{.batch = broadcast(batch_of(left), batch_of(right)),
                          .depth = left[transpose_left ? -2 : -1]};
  if (left.rank() > 1) geometry.rows = left[free_axis(left, transpose_left)];
  if (right.rank() > 1) geometry.columns = right[free_axis(right, !transpose_right)];
  require(may_be_equal(geometry.depth, right[transpose_right || right.rank() == 1 ? -1 : -2]),
          "it cannot multiply ", left, transpose_left ? " transposed" : "", " by ", right,
          transpose_right ? " transposed" : "");
  return geometry;
}

}  // namespace

KVANT_SETUP void MatMul::fields(Fields& fields) {
  fields("transpose_left", transpose_left);
  fields("transpose_right", transpose_right);
  options.fields(fields);
}

MatMulGeometry MatMul::geometry(const Operands& operands) const {
  MatMulGeometry geometry = matmul_sizes(*this, operands);
  geometry.left_strides = matrix_strides(operands.input(0).shape, geometry.batch);
  geometry.right_strides = matrix_strides(operands.input(1).shape, geometry.batch);
  return geometry;
}

GemmSpec MatMul::product(const Operands& operands) const {
  const MatMulGeometry sizes = matmul_sizes(*this, operands);
  return {options,
          operands,
          {sizes.depth, sizes.columns, free_axis(operands.input(0).shape, transpose_left),
           free_axis(operands.input(1).shape, !transpose_right)}};
}

KVANT_SETUP void MatMul::infer(Operands& operands) {
  operands.expect(2, 3);
  const Shape& left = operands.input(0).shape;
  const Shape& right = operands.input(1).shape;
  transpose_left = transpose_left && left.rank() > 1;
  transpose_right = transpose_right && right.rank() > 1;
  const MatMulGeometry sizes = matmul_sizes(*this, operands);
  require(options.dynamic != GemmOptions::Dynamic::per_row ||
              (!transpose_left && may_be_equal(batch_of(left).count(), sizes.batch.count())),
          "quantizing row by row needs a left operand that is neither transposed nor broadcast");
  Ints output = sizes.batch.dims();
  if (left.rank() > 1) output.push_back(sizes.rows);
  if (right.rank() > 1) output.push_back(sizes.columns);
  operands.outputs[0].shape = Shape::partial(std::move(output));
  product(operands);
}

KVANT_SETUP Kernel MatMul::reference(const Operands& operands) const {
  const MatMulGeometry sizes = geometry(operands);
  const std::int64_t row_stride = transpose_left ? 1 : sizes.depth;
  const std::int64_t term_stride = transpose_left ? sizes.rows : 1;
  GemmIndexing terms{.rows = sizes.batch.count() * sizes.rows,
                     .column_stride = transpose_right ? sizes.depth : 1,
                     .term_stride = transpose_right ? 1 : sizes.columns,
                     .dynamic_rows = sizes.batch.count() * sizes.rows};
  terms.left_elements = [=](std::int64_t row, std::int64_t /*group*/, std::int64_t* elements) {
    const std::int64_t first = strided_offset(row / sizes.rows, sizes.batch, sizes.left_strides) +
                               row % sizes.rows * row_stride;
    for (std::int64_t k = 0; k < sizes.depth; ++k) elements[k] = first + k * term_stride;
  };
  terms.right_start = [=](std::int64_t row) {
    return strided_offset(row / sizes.rows, sizes.batch, sizes.right_strides);
  };
  return gemm_reference(product(operands), std::move(terms));
}

std::int64_t MatMul::multiply_accumulates(const Operands& operands) const {
  return operands.output().count() * geometry(operands).depth;
}

}  // namespace kvant::core
