#include "layers/shape/pad.h"

#include <algorithm>

#include "base/limits.h"
#include "layers/shape/reshape.h"

namespace kvant::core {
namespace {

constexpr std::int64_t max_pad_copies = 1 << 14;

// Output places along one axis that read evenly spaced input places.
struct PadRun {
  std::int64_t to = 0;
  std::int64_t size = 0;
  std::int64_t from = 0;
  std::int64_t step = 1;
};

// One axis after cropping: `length` input places from `first` on lie at `lead` in the output.
struct PadAxis {
  std::int64_t first;
  std::int64_t length;
  std::int64_t lead;
  std::int64_t total;

  PadAxis(std::int64_t input, std::int64_t before, std::int64_t after)
      : first(std::max<std::int64_t>(-before, 0)),
        length(std::max<std::int64_t>(input - first + std::min<std::int64_t>(after, 0), 0)),
        lead(std::clamp<std::int64_t>(before, 0, input + before + after)),
        total(input + before + after) {}

  // The longest run that starts at output place `to`.
  PadRun run_at(Pad::Mode mode, std::int64_t to) const {
    const std::int64_t place = to - lead;
    const auto wrapped = [&](std::int64_t period) { return (place % period + period) % period; };
    if (length == 1) return {to, total, 0, 0};
    if (mode == Pad::Mode::edge && place < 0) return {to, -place, 0, 0};
    if (mode == Pad::Mode::edge && place >= length) return {to, total, length - 1, 0};
    const std::int64_t repeated_ends = mode == Pad::Mode::symmetric ? 1 : 0;
    const bool mirrors = mode == Pad::Mode::reflect || mode == Pad::Mode::symmetric;
    const std::int64_t period = mirrors ? 2 * (length - 1 + repeated_ends) : length;
    const std::int64_t phase = wrapped(period);
    if (phase < length) return {to, length - phase, phase, 1};
    return {to, period - phase, period - phase - repeated_ends, -1};
  }

  std::vector<PadRun> runs(Pad::Mode mode) const {
    if (mode == Pad::Mode::constant) return {{lead, length, first, 1}};
    std::vector<PadRun> list;
    for (std::int64_t to = 0; to < total && std::ssize(list) <= max_pad_copies;) {
      PadRun& run = list.emplace_back(run_at(mode, to));
      run.size = std::min(run.size, total - to);
      run.from += first;
      to += run.size;
    }
    return list;
  }
};

void absorb_pad_counts(Operands& operands, Ints& before, Ints& after) {
  const bool paired = operands.has_input(1) && operands.input(1).shape.rank() == 2;
  Ints counts;
  if (!operands.absorb(1, "its padding", counts)) return;
  require(counts.size() % 2 == 0, "it has ", counts.size(), " pads; expected two for each axis");
  const std::size_t half = counts.size() / 2;
  before.resize(half);
  after.resize(half);
  for (std::size_t i = 0; i < half; ++i) {
    before[i] = counts[paired ? 2 * i : i];
    after[i] = counts[paired ? 2 * i + 1 : half + i];
  }
}

void absorb_pad_value(Operands& operands, float& value) {
  if (!operands.has_input(2)) return;
  if (operands.input(2).is_real()) {
    operands.absorb(2, "its value", value);
    return;
  }
  std::int64_t whole = 0;
  operands.absorb(2, "its value", whole);
  value = static_cast<float>(whole);
  if (Rounding{0, INT64_MIN, INT64_MAX}(value) != whole) {
    fail(Fault::unsupported, "its value is ", whole, "; expected one that float32 holds exactly");
  }
}

// Two slabs for each axis, which together cover all but the box of the input.
void add_pad_fills(const std::vector<PadAxis>& axes, const Shape& output, Copies& copies) {
  StridedCopy box{output.dims(), Ints(output.rank(), 0), output.strides()};
  for (int axis = 0; axis < output.rank(); ++axis) {
    const PadAxis& along = axes[axis];
    const auto fill = [&](std::int64_t start, std::int64_t size) {
      if (size == 0) return;
      Copy& move = copies.list.emplace_back(Copy{Copy::fill, 0, box});
      move.copy.sizes[axis] = size;
      move.copy.to_offset += start * box.to_strides[axis];
    };
    fill(0, along.lead);
    fill(along.lead + along.length, along.total - along.lead - along.length);
    if (along.length == 0) return;
    box.sizes[axis] = along.length;
    box.to_offset += along.lead * box.to_strides[axis];
  }
}

}  // namespace

void Pad::fields(Fields& fields) {
  fields.choice("mode", mode, {"constant", "reflect", "symmetric", "edge", "wrap"});
  fields("before", before);
  fields("after", after);
  fields("axes", axes);
  fields("value", value);
  fields("crops", crops);
}

void Pad::infer(Operands& operands) {
  operands.expect(1, 4);
  if (!operands.lacks_value(1)) absorb_pad_counts(operands, before, after);
  if (!operands.lacks_value(2)) absorb_pad_value(operands, value);
  operands.absorb(3, "its list of axes", axes);
  const Shape& input = operands.input(0).shape;
  if (operands.lacks_value(1)) {
    for (int axis = 0, all = axes.empty() ? input.rank() : 0; axis < all; ++axis)
      axes.push_back(axis);
    Ints dims = input.dims();
    for (std::int64_t& axis : axes) {
      axis = input.resolve_axis(axis);
      dims[axis] = unknown_size;
    }
    operands.outputs[0].shape = Shape::partial(dims);
    return;
  }
  const std::size_t entries = axes.empty() ? input.dims().size() : axes.size();
  require(before.size() == entries && after.size() == entries, "it has ", before.size(), " and ",
          after.size(), " pads for ", entries, " axes of the shape ", input);
  mark_axes(axes, input.rank());
  for (Ints* counts : {&before, &after}) {
    Ints all(input.rank(), 0);
    for (std::size_t i = 0; i < entries; ++i) {
      const std::int64_t count = (*counts)[i];
      require(count >= -max_elements && count <= max_elements, "a pad of ", count, " is too large");
      all[axes.empty() ? i : input.resolve_axis(axes[i])] = crops ? -count : count;
    }
    *counts = all;
  }
  axes.clear();
  crops = false;

  Ints dims = input.dims();
  for (int axis = 0; axis < input.rank(); ++axis) {
    const std::int64_t added = before[axis] + after[axis];
    if (added == 0) continue;
    require(!is_known(dims[axis]) || dims[axis] + added >= 0, "it crops more than axis ", axis,
            " of ", input, " has");
    dims[axis] = is_known(dims[axis]) ? dims[axis] + added : unknown_size;
  }
  operands.outputs[0].shape = Shape::partial(dims);
  if (mode == Mode::constant || operands.output().count() <= 0) return;
  std::int64_t pieces = 1;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const PadAxis along(input[axis], before[axis], after[axis]);
    require(along.length > 0, "axis ", axis, " of ", input, " has no elements to pad with");
    pieces *= std::ssize(along.runs(mode));
    if (pieces > max_pad_copies) {
      fail(Fault::limit, "it repeats its input over ", max_pad_copies, " times");
    }
  }
}

Copies Pad::copies(const Operands& operands) const {
  const Shape& input = operands.input(0).shape;
  const Operand& output = operands.output();
  Copies copies{.fill_value = Tensor(output.dtype, Shape{})};
  if (output.count() == 0) return copies;
  TensorType{output.dtype, {}, output.quant}.write_floats(&value, copies.fill_value.data());

  std::vector<PadAxis> along;
  copies.list = {{.copy = {input.dims(), input.strides(), output.shape.strides()}}};
  for (int axis = 0; axis < input.rank(); ++axis) {
    const auto runs = along.emplace_back(input[axis], before[axis], after[axis]).runs(mode);
    std::vector<Copy> refined;
    for (const Copy& move : copies.list) {
      for (const PadRun& run : runs) {
        StridedCopy& copy = refined.emplace_back(move).copy;
        copy.sizes[axis] = run.size;
        copy.from_offset += run.from * copy.from_strides[axis];
        copy.to_offset += run.to * copy.to_strides[axis];
        copy.from_strides[axis] *= run.step;
      }
    }
    copies.list = std::move(refined);
  }
  if (mode == Mode::constant) add_pad_fills(along, output.shape, copies);
  return copies;
}

bool Pad::permute(const Ints& order) {
  for (std::int64_t& axis : axes) axis = order[axis];
  if (!axes.empty()) return true;
  const Ints inverse = inverse_permutation(order);
  before = permuted(before, inverse);
  after = permuted(after, inverse);
  return true;
}

Traits Pad::traits() const {
  return {
      .is_idle_at_same_shape = std::count(before.begin(), before.end(), 0) == std::ssize(before),
      .has_attribute_inputs = true};
}

}  // namespace kvant::core
