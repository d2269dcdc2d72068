#include "layers/shape/reshape.h"

#include <algorithm>

#include "base/limits.h"
#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

// What the -1 at `rest` stands for. Sizes on both sides cancel, so they may be unknown, or 0.
std::int64_t remaining_size(const Shape& input, const Ints& asked, Ints others, std::size_t rest,
                            bool zero_keeps) {
  Ints left = input.dims();
  others[rest] = 1;
  for (std::size_t axis = 0; axis < others.size(); ++axis) {
    if (is_known(others[axis]) && !(zero_keeps && asked[axis] == 0)) continue;
    const auto same = std::find(left.begin(), left.end(), others[axis]);
    if (same == left.end() || *same == unknown_size) return unknown_size;
    *same = others[axis] = 1;
  }
  const std::int64_t divisor = Shape(others).count();
  require(divisor > 0, "the -1 in ", to_text(asked), " could be any size");
  const auto known = std::partition(left.begin(), left.end(), [](auto n) { return !is_known(n); });
  const std::int64_t count = Shape(Ints(known, left.end())).count();
  require(known != left.begin() || count % divisor == 0, "the shape ", input, " cannot become ",
          to_text(asked));
  if (known == left.begin()) return count / divisor;
  return known == left.begin() + 1 && count == divisor ? left[0] : unknown_size;
}

Shape resized(const Shape& input, const Ints& asked, bool zero_keeps) {
  Ints dims = asked;
  for (int axis = 0; zero_keeps && axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0) dims[axis] = input[axis];
    // It may be 0, and then stand for another size.
    if (!is_known(dims[axis]) && (axis >= input.rank() || dims[axis] != input[axis]))
      dims[axis] = unknown_size;
  }
  if (const auto rest = std::find(dims.begin(), dims.end(), -1); rest != dims.end())
    *rest = remaining_size(input, asked, dims, rest - dims.begin(), zero_keeps);
  Shape output = Shape::partial(std::move(dims));
  require(may_be_equal(output.count(), input.count()), "the shape ", input, " cannot become ",
          to_text(asked));
  return output;
}

// Whether the input has as many elements as `asked` says, whatever its unknown sizes are.
bool surely_fits(const Shape& input, const Ints& asked, const Shape& output) {
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (!is_known(asked[axis]) && !is_surely_equal(asked[axis], output[axis])) return false;
  }
  if (std::ranges::count(asked, -1) > 0) return true;  // which is checked again
  Ints longer = output.dims();
  longer.push_back(-1);
  return output.rank() < max_rank && output.count() != 0 &&
         remaining_size(input, longer, longer, longer.size() - 1, false) == 1;
}

Shape flattened(const Shape& input, const Ints& axes) {
  require(axes.size() == 1, "flattening takes one axis, not ", to_text(axes));
  const int axis = axes[0] == input.rank() ? input.rank() : input.resolve_axis(axes[0]);
  return Shape::partial({input.count(0, axis), input.count(axis, input.rank())});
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
    require(!dropped[axis] || may_be_equal(shape[axis], 1), "axis ", axis, " of ", shape,
            " cannot be dropped; expected a size of 1");
    if (!dropped[axis]) dims.push_back(shape[axis]);
  }
  return Shape::partial(dims);
}

Shape unsqueezed(const Shape& shape, const Ints& axes) {
  Ints dims;
  int next = 0;
  for (const bool is_new : mark_axes(axes, shape.rank() + std::ssize(axes))) {
    dims.push_back(is_new ? 1 : shape[next++]);
  }
  return Shape::partial(dims);
}

std::optional<Reshape> reshape_between(const Shape& from, const Shape& to) {
  if (to.is_known()) return Reshape{.dims = to.dims()};
  Reshape reshape{Reshape::Mode::sizes_or_same, to.dims()};
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] == 0) return std::nullopt;
    if (is_known(to[axis])) continue;
    reshape.dims[axis] = axis < from.rank() && is_surely_equal(from[axis], to[axis]) ? 0 : -1;
  }
  if (std::ranges::count(reshape.dims, -1) <= 1) return reshape;
  // The unknown sizes may have moved only because axes of size 1 come or go.
  const bool grows = to.rank() > from.rank();
  const Shape& longer = grows ? to : from;
  const Ints& shorter = (grows ? from : to).dims();
  Ints axes;
  auto next = shorter.begin();
  for (int axis = 0; axis < longer.rank(); ++axis) {
    if (next != shorter.end() && is_surely_equal(*next, longer[axis])) {
      ++next;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  if (next != shorter.end() || axes.empty()) return std::nullopt;
  return Reshape{grows ? Reshape::Mode::unsqueeze : Reshape::Mode::squeeze, axes};
}

Traits Reshape::traits() const {
  const bool sets_rank = mode != Mode::squeeze && mode != Mode::unsqueeze;
  return {.picks = true,
          .is_idle_at_same_shape = true,
          .assumed_rank = sets_rank ? std::optional(max_rank) : std::nullopt};
}

void Reshape::fields(Fields& fields) {
  fields.choice("mode", mode, {"sizes", "sizes_or_same", "squeeze", "unsqueeze", "flatten"});
  fields("dims", dims);
}

void Reshape::infer(Operands& operands) {
  operands.expect(1, 2);
  const bool has_sizes = mode == Mode::sizes || mode == Mode::sizes_or_same;
  if (!has_sizes) operands.absorb(1, "its axes", dims);
  const Ints asked = operands.absorb_partly(1, "its new shape", dims);
  const Operand& input = operands.input(0);
  Operand& output = operands.outputs[0];
  if (mode == Mode::squeeze) {
    output.shape = dims.empty() ? without_ones(input.shape) : squeezed(input.shape, dims);
  } else if (mode == Mode::unsqueeze) {
    output.shape = unsqueezed(input.shape, dims);
  } else if (mode == Mode::flatten) {
    output.shape = flattened(input.shape, dims);
  } else {
    output.shape = resized(input.shape, asked, mode == Mode::sizes_or_same);
  }
  require(input.dtype == output.dtype &&
              input.quant.reshaped(input.shape, output.shape) == output.quant,
          "it moves data unchanged, but its input is ", input, " and its output is ", output);
  if (operands.lacks_value(1)) {
    // Without the arithmetic on shapes, if attributes can say the same.
    const std::optional<Reshape> plain = reshape_between(input.shape, output.shape);
    if (!plain || !surely_fits(input.shape, asked, output.shape)) return;
    *this = *plain;
    operands.inputs[1].reset();
  } else if (input.shape.is_known()) {
    mode = Mode::sizes;
    dims = output.shape.dims();
  }
}

Copies Reshape::copies(const Operands& operands) const { return whole_copy(operands); }

}  // namespace kvant::core
