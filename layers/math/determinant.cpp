#include "layers/math/determinant.h"

#include <algorithm>
#include <cmath>

#include "layers/core/float_kernel.h"

namespace kvant::core {
namespace {

double eliminate(double* matrix, std::int64_t size) {
  double product = 1;
  for (std::int64_t k = 0; k < size && !is_cancelled(); ++k) {
    double* row = matrix + k * size;
    double* pivot = row;
    for (std::int64_t i = k + 1; i < size; ++i) {
      if (std::fabs(matrix[i * size + k]) > std::fabs(pivot[k])) pivot = matrix + i * size;
    }
    if (pivot[k] == 0) return 0;
    product *= pivot == row ? pivot[k] : -pivot[k];
    if (pivot != row) std::swap_ranges(row, row + size, pivot);
    for (std::int64_t i = k + 1; i < size; ++i) {
      const double factor = matrix[i * size + k] / row[k];
      for (std::int64_t j = k + 1; j < size; ++j) matrix[i * size + j] -= factor * row[j];
    }
  }
  return product;
}

}  // namespace

void Determinant::infer(Operands& operands) {
  operands.expect(1, 1);
  operands.expect_reals();
  const Shape& x = operands.input(0).shape;
  require(x.rank() >= 2 && may_be_equal(x[-1], x[-2]), "its input is ", x,
          "; expected square matrices");
  operands.outputs[0].shape = Shape::partial(Ints(x.dims().begin(), x.dims().end() - 2));
}

Kernel Determinant::reference(const Operands& operands) const {
  const std::int64_t size = operands.input(0).shape[-1];
  const std::int64_t count = operands.output().count();
  Kernel kernel;
  const auto matrix = kernel.reserve<double>(count > 0 ? size * size : 0);
  kernel.run = [=](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::copy_n(buffers.input<float>(0) + i * size * size, size * size, matrix.in(buffers));
      buffers.output<float>()[i] = static_cast<float>(eliminate(matrix.in(buffers), size));
    }
  };
  return float_kernel(operands, kernel);
}

}  // namespace kvant::core
