#include "layers/shape/tile.h"

#include "base/limits.h"

namespace kvant::core {

void Expand::infer(Operands& operands) {
  operands.expect(1, 2);
  const Ints asked = operands.absorb_partly(1, "its shape", dims);
  const Shape& input = operands.input(0).shape;
  const bool is_computed = operands.lacks_value(1);
  operands.outputs[0].shape = broadcast(input, is_computed ? Shape::partial(asked) : Shape(asked));
  if (!is_computed && input.is_known()) dims = operands.output().shape.dims();
}

Copies Expand::copies(const Operands& operands) const {
  const Shape& output = operands.output().shape;
  return {.list = {{.copy = {dims, broadcast_strides(operands.input(0).shape, output),
                             output.strides()}}}};
}

void Tile::infer(Operands& operands) {
  operands.expect(1, 2);
  const Ints asked = operands.absorb_partly(1, "its list of repeats", repeats);
  Ints dims = operands.input(0).shape.dims();
  require(asked.size() == dims.size(), "it has ", asked.size(), " repeats for the shape ",
          operands.input(0).shape);
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    const std::int64_t times = asked[axis];
    require((times >= 0 && times <= max_elements) || (operands.lacks_value(1) && !is_known(times)),
            "it repeats an axis ", times, " times; expected 0 to ", max_elements);
    dims[axis] = Shape::partial({dims[axis], times}).count();
  }
  operands.outputs[0].shape = Shape::partial(dims);
}

Copies Tile::copies(const Operands& operands) const {
  const Shape& input = operands.input(0).shape;
  const Ints from = input.strides();
  const Ints to = operands.output().shape.strides();
  StridedCopy copy;
  for (int axis = 0; axis < input.rank(); ++axis) {
    copy.sizes.insert(copy.sizes.end(), {repeats[axis], input[axis]});
    copy.from_strides.insert(copy.from_strides.end(), {0, from[axis]});
    copy.to_strides.insert(copy.to_strides.end(), {to[axis] * input[axis], to[axis]});
  }
  return {.list = {{.copy = copy}}};
}

bool Tile::permute(const Ints& order) {
  if (repeats.size() != order.size()) return false;
  repeats = permuted(repeats, inverse_permutation(order));
  return true;
}

}  // namespace kvant::core
