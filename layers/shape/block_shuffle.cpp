#include "layers/shape/block_shuffle.h"

#include "base/limits.h"
#include "layers/shape/transpose.h"

namespace kvant::core {
namespace {

// Multiplies `grown` and divides `shrunk` by `factor`.
void trade_sizes(std::int64_t& grown, std::int64_t& shrunk, std::int64_t factor) {
  require(factor > 0 && factor <= max_elements, "its block size is ", factor, "; expected 1 to ",
          max_elements);
  require(!is_known(shrunk) || shrunk % factor == 0, "a size of ", shrunk,
          " does not divide into blocks of ", factor);
  if (grown > max_elements) fail(Fault::limit, "its output has over ", max_elements, " elements");
  grown = is_known(grown) ? grown * factor : unknown_size;
  shrunk = is_known(shrunk) ? shrunk / factor : unknown_size;
}

// Between the `spatial` view of one tensor and its transpose by `order`.
Copies shuffling_copy(bool to_space, const Ints& spatial, const Ints& order) {
  return to_space ? transposing_copy(permuted(spatial, order), inverse_permutation(order))
                  : transposing_copy(spatial, order);
}

}  // namespace

void DepthShuffle::fields(Fields& fields) {
  fields("to_space", to_space);
  fields("block", block);
  fields("channel_major", channel_major);
}

void DepthShuffle::infer(Operands& operands) {
  operands.expect(1, 1);
  Ints dims = operands.input(0).shape.dims();
  require(dims.size() == 4, "its input is ", operands.input(0), "; expected four axes");
  for (const int axis : {1, 2}) {
    trade_sizes(dims[to_space ? axis : 3], dims[to_space ? 3 : axis], block);
  }
  operands.outputs[0].shape = Shape::partial(dims);
}

Copies DepthShuffle::copies(const Operands& operands) const {
  const Shape& wide = to_space ? operands.output().shape : operands.input(0).shape;
  if (wide.count() == 0) return {};
  return shuffling_copy(to_space,
                        {wide[0], wide[1] / block, block, wide[2] / block, block, wide[3]},
                        channel_major ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 1, 3, 2, 4, 5});
}

void BatchShuffle::fields(Fields& fields) {
  fields("to_space", to_space);
  fields("block", block);
}

void BatchShuffle::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its block shape", block);
  Ints dims = operands.input(0).shape.dims();
  require(block.size() < dims.size(), "its block has ", block.size(), " axes, but its input is ",
          operands.input(0));
  for (std::size_t axis = 1; axis <= block.size(); ++axis) {
    trade_sizes(dims[to_space ? axis : 0], dims[to_space ? 0 : axis], block[axis - 1]);
  }
  operands.outputs[0].shape = Shape::partial(dims);
}

Copies BatchShuffle::copies(const Operands& operands) const {
  const Shape& wide = to_space ? operands.output().shape : operands.input(0).shape;
  if (wide.count() == 0) return {};
  const std::int64_t axes = std::ssize(block);
  Ints spatial = {wide[0]};
  Ints order;
  for (int i = 0; i < axes; ++i) {
    spatial.insert(spatial.end(), {wide[i + 1] / block[i], block[i]});
    order.push_back(2 * i + 2);
  }
  spatial.push_back(wide.count(axes + 1, wide.rank()));
  order.push_back(0);
  for (int i = 0; i <= axes; ++i) order.push_back(2 * i + 1);
  return shuffling_copy(to_space, spatial, order);
}

}  // namespace kvant::core
