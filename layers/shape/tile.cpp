#include "layers/shape/tile.h"

#include "base/limits.h"

namespace kvant::core {

void Expand::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its shape", dims);
  operands.outputs[0].shape = broadcast(operands.input(0).shape, dims);
  dims = operands.output().shape.dims();
}

Copies Expand::copies(const Operands& operands) const {
  const Shape& output = operands.output().shape;
  return {.list = {{.copy = {dims, broadcast_strides(operands.input(0).shape, output),
                             output.strides()}}}};
}

void Tile::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its list of repeats", repeats);
  Ints dims = operands.input(0).shape.dims();
  require(repeats.size() == dims.size(), "it has ", repeats.size(), " repeats for the shape ",
          operands.input(0).shape);
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    require(repeats[axis] >= 0 && repeats[axis] <= max_elements, "it repeats an axis ",
            repeats[axis], " times; expected 0 to ", max_elements);
    dims[axis] *= repeats[axis];
  }
  operands.outputs[0].shape = dims;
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
  repeats = permuted(repeats, inverse_permutation(order));
  return true;
}

}  // namespace kvant::core
