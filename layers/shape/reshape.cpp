#include "layers/shape/reshape.h"

#include <algorithm>

#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

Shape resized(const Shape& input, const Ints& asked, bool zero_keeps) {
  Ints dims = asked;
  for (int axis = 0; zero_keeps && axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0) dims[axis] = input[axis];
  }
  if (const auto rest = std::find(dims.begin(), dims.end(), -1); rest != dims.end()) {
    *rest = 1;
    const std::int64_t others = Shape(dims).count();
    require(others > 0, "the -1 in ", to_text(asked), " could be any size");
    *rest = input.count() / others;
  }
  Shape output = dims;
  require(output.count() == input.count(), "the shape ", input, " cannot become ", to_text(asked));
  return output;
}

Shape flattened(const Shape& input, const Ints& axes) {
  require(axes.size() == 1, "flattening takes one axis, not ", to_text(axes));
  const int axis = axes[0] == input.rank() ? input.rank() : input.resolve_axis(axes[0]);
  return {input.count(0, axis), input.count(axis, input.rank())};
}

Shape without_ones(const Shape& input) {
  Ints dims = input.dims();
  std::erase(dims, 1);
  return dims;
}

}  // namespace

std::vector<bool> mark_axes(const Ints& axes, std::int64_t rank) {
  std::vector<bool> marks(rank);
  for (const std::int64_t axis : axes) {
    require(axis >= -rank && axis < rank, "a tensor of rank ", rank, " has no axis ", axis);
    const std::int64_t place = axis < 0 ? axis + rank : axis;
    require(!marks[place], "axis ", place, " is named twice");
    marks[place] = true;
  }
  return marks;
}

Shape squeezed(const Shape& shape, const Ints& axes) {
  const std::vector<bool> dropped = mark_axes(axes, shape.rank());
  Ints dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(!dropped[axis] || shape[axis] == 1, "axis ", axis, " of ", shape,
            " cannot be dropped; expected a size of 1");
    if (!dropped[axis]) dims.push_back(shape[axis]);
  }
  return dims;
}

Shape unsqueezed(const Shape& shape, const Ints& axes) {
  Ints dims;
  int next = 0;
  for (const bool is_new : mark_axes(axes, shape.rank() + std::ssize(axes))) {
    dims.push_back(is_new ? 1 : shape[next++]);
  }
  return dims;
}

void Reshape::fields(Fields& fields) {
  fields.choice("mode", mode, {"sizes", "sizes_or_same", "squeeze", "unsqueeze", "flatten"});
  fields("dims", dims);
}

void Reshape::infer(Operands& operands) {
  operands.expect(1, 2);
  operands.absorb(1, "its new shape", dims);
  const Operand& input = operands.input(0);
  Operand& output = operands.outputs[0];
  if (mode == Mode::squeeze) {
    output.shape = dims.empty() ? without_ones(input.shape) : squeezed(input.shape, dims);
  } else if (mode == Mode::unsqueeze) {
    output.shape = unsqueezed(input.shape, dims);
  } else if (mode == Mode::flatten) {
    output.shape = flattened(input.shape, dims);
  } else {
    output.shape = resized(input.shape, dims, mode == Mode::sizes_or_same);
  }
  require(input.dtype == output.dtype &&
              input.quant.reshaped(input.shape, output.shape) == output.quant,
          "it moves data unchanged, but its input is ", input, " and its output is ", output);
  mode = Mode::sizes;
  dims = output.shape.dims();
}

Copies Reshape::copies(const Operands& operands) const { return whole_copy(operands); }

}  // namespace kvant::core
