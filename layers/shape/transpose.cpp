#include "layers/shape/transpose.h"

namespace kvant::core {
namespace {

// Unlike a `Shape`, `dims` may have any rank.
Ints dense_strides(const Ints& dims) {
  Ints strides(dims.size(), 1);
  for (std::size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

}  // namespace

Copies transposing_copy(const Ints& dims, const Ints& order) {
  const Ints sizes = permuted(dims, order);
  return {.list = {{.copy = {sizes, permuted(dense_strides(dims), order), dense_strides(sizes)}}}};
}

void Transpose::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its order of axes", order);
  const Shape& input = operands.input(0).shape;
  if (order.empty()) {
    for (int axis = input.rank(); axis-- > 0;) order.push_back(axis);
  }
  for (std::int64_t& axis : order) axis = input.resolve_axis(axis);
  check_permutation(order, input.rank());
  operands.outputs[0].shape = Shape::partial(permuted(input.dims(), order));
}

Copies Transpose::copies(const Operands& operands) const {
  return transposing_copy(operands.input(0).shape.dims(), order);
}

}  // namespace kvant::core
