#include "layers/shape/slice.h"

#include <algorithm>

#include "base/limits.h"
#include "layers/shape/reshape.h"

namespace kvant::core {
namespace {

struct SliceAxis {
  std::int64_t start = 0;
  std::int64_t size = 0;
  std::int64_t step = 1;
};

// Far outside any axis, and far from overflowing.
constexpr std::int64_t beyond_any_axis = 4 * max_elements;

std::int64_t tamed(std::int64_t place) {
  return std::clamp(place, -beyond_any_axis, beyond_any_axis);
}

SliceAxis slice_between(std::int64_t length, std::int64_t start, std::int64_t end,
                        std::int64_t step) {
  const std::int64_t first = step > 0 ? 0 : -1;
  start = std::clamp(start < 0 ? start + length : start, first, first + length);
  end = std::clamp(end < 0 ? end + length : end, first, first + length);
  const std::int64_t distance = std::max<std::int64_t>(step > 0 ? end - start : start - end, 0);
  return {start, divide_up(distance, step > 0 ? step : -step), step};
}

SliceAxis slice_of_size(std::int64_t length, std::int64_t start, std::int64_t size,
                        std::int64_t step) {
  if (size == -1) size = length - start;
  const auto inside = [&](std::int64_t place) { return place >= 0 && place < length; };
  const std::int64_t short_step = std::clamp(step, -length, length);
  require(size == 0 || (size > 0 && size <= length && inside(start) &&
                        inside(start + (size - 1) * short_step)),
          size, " elements from place ", start, " do not fit an axis of ", length);
  return {start, size, step};
}

bool has_bit(std::int64_t mask, std::size_t entry) { return (mask >> entry & 1) != 0; }

SliceAxis resolve_entry(const Slice& slice, std::size_t entry, std::int64_t length) {
  const std::int64_t step = tamed(slice.steps[entry]);
  require(step != 0, "a step is 0");
  std::int64_t start = tamed(slice.starts[entry]);
  std::int64_t end = tamed(slice.ends[entry]);
  if (slice.ends_are == Slice::Ends::sizes) return slice_of_size(length, start, end, step);
  const std::int64_t far_end = step > 0 ? beyond_any_axis : -beyond_any_axis;
  const bool whole_start = has_bit(slice.masks.whole_start, entry);
  if (has_bit(slice.masks.shrink, entry)) {
    return slice_of_size(length, whole_start ? 0 : start + (start < 0 ? length : 0), 1, 1);
  }
  if (whole_start) start = -far_end;
  if (slice.ends_are == Slice::Ends::offsets) {
    end += slice_between(length, start, 0, step).start;
    if (end < 0) end = -beyond_any_axis;  // it does not count from the axis's end
  }
  if (has_bit(slice.masks.whole_end, entry)) end = far_end;
  return slice_between(length, start, end, step);
}

// For an entry whose axis, start or end is unknown.
std::int64_t partial_slice_size(const Slice& slice, std::size_t entry, std::int64_t length) {
  if (has_bit(slice.masks.shrink, entry)) return 1;
  const std::int64_t end = slice.ends[entry];
  const bool is_size = slice.ends_are == Slice::Ends::sizes;
  if (is_size && end >= 0) return end;
  const bool reaches_end =
      is_size ? end == -1 : end >= max_elements || has_bit(slice.masks.whole_end, entry);
  const bool from_start = slice.starts[entry] == 0 || has_bit(slice.masks.whole_start, entry);
  return reaches_end && from_start && slice.steps[entry] == 1 ? length : unknown_size;
}

// Fills in `axes`, with -1 for entries that read none, and the axes that the masks drop and add.
void assign_slice_axes(Slice& slice, const Shape& input) {
  const std::size_t entries = slice.starts.size();
  const Slice::Masks& masks = slice.masks;
  std::int64_t unnamed = input.rank();
  for (std::size_t i = 0; i < entries; ++i) {
    if (!has_bit(masks.ellipsis | masks.new_axis, i)) --unnamed;
  }
  require(unnamed >= 0, "it slices ", input.rank() - unnamed, " axes of the shape ", input);
  std::int64_t input_axis = 0;
  std::int64_t output_axis = 0;
  for (std::size_t i = 0; i < entries; ++i) {
    slice.axes.push_back(has_bit(masks.ellipsis | masks.new_axis, i) ? -1 : input_axis++);
    if (has_bit(masks.ellipsis, i)) {
      input_axis += unnamed;
      output_axis += unnamed;
      unnamed = 0;
    } else if (has_bit(masks.new_axis, i)) {
      slice.new_axes.push_back(output_axis++);
    } else if (has_bit(masks.shrink, i)) {
      slice.dropped_axes.push_back(slice.axes.back());
    } else {
      ++output_axis;
    }
  }
}

}  // namespace

void Slice::fields(Fields& fields) {
  fields("starts", starts);
  fields("ends", ends);
  fields("axes", axes);
  fields("steps", steps);
  fields.choice("ends_are", ends_are, {"places", "offsets", "sizes"});
  fields("whole_start_mask", masks.whole_start);
  fields("whole_end_mask", masks.whole_end);
  fields("ellipsis_mask", masks.ellipsis);
  fields("new_axis_mask", masks.new_axis);
  fields("shrink_mask", masks.shrink);
  fields("dropped_axes", dropped_axes);
  fields("new_axes", new_axes);
}

void Slice::infer(Operands& operands) {
  operands.expect(1, 5);
  operands.absorb(3, "its list of axes", axes);
  operands.absorb(4, "its step", steps);
  Slice asked = *this;
  asked.starts = operands.absorb_partly(1, "its start", starts);
  asked.ends = operands.absorb_partly(2, "its end", ends);
  const bool is_computed = operands.lacks_value(1) || operands.lacks_value(2);
  const Shape& input = operands.input(0).shape;
  const std::size_t entries = asked.starts.size();
  if (steps.empty()) asked.steps.assign(entries, 1);
  require(entries <= std::size_t{2} * max_rank && asked.ends.size() == entries &&
              asked.steps.size() == entries && (axes.empty() || axes.size() == entries),
          "it has ", entries, " starts, ", asked.ends.size(), " ends, ", asked.steps.size(),
          " steps and ", axes.size(), " axes for the shape ", input);
  if (axes.empty()) {
    assign_slice_axes(asked, input);
  } else {
    mark_axes(axes, input.rank());
    for (std::int64_t& axis : asked.axes) axis = input.resolve_axis(axis);
  }

  Slice resolved{.starts = Ints(input.rank(), 0),
                 .ends = input.dims(),
                 .steps = Ints(input.rank(), 1),
                 .ends_are = Ends::sizes,
                 .dropped_axes = asked.dropped_axes,
                 .new_axes = asked.new_axes};
  bool is_resolved = !is_computed;
  for (std::size_t entry = 0; entry < entries; ++entry) {
    const std::int64_t axis = asked.axes[entry];
    if (axis < 0) continue;
    const bool has_places = is_known(asked.starts[entry]) && is_known(asked.ends[entry]);
    if (!is_known(input[axis]) || (is_computed && !has_places)) {
      resolved.ends[axis] = partial_slice_size(asked, entry, input[axis]);
      is_resolved = is_resolved && is_surely_equal(resolved.ends[axis], input[axis]);
      continue;
    }
    const SliceAxis found = resolve_entry(asked, entry, input[axis]);
    resolved.starts[axis] = found.size > 0 ? found.start : 0;
    resolved.ends[axis] = found.size;
    resolved.steps[axis] = found.size > 1 ? found.step : 1;
  }
  operands.outputs[0].shape =
      unsqueezed(squeezed(Shape::partial(resolved.ends), resolved.dropped_axes), resolved.new_axes);
  if (is_resolved) {
    std::replace_if(resolved.ends.begin(), resolved.ends.end(), [](auto n) { return n < 0; }, -1);
    *this = std::move(resolved);
  } else if (!axes.empty() || (masks.ellipsis | masks.new_axis | masks.shrink) == 0) {
    axes = asked.axes;
  }
}

Copies Slice::copies(const Operands& operands) const {
  StridedCopy copy{ends, operands.input(0).shape.strides(), Shape(ends).strides()};
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    copy.from_offset += starts[axis] * copy.from_strides[axis];
    copy.from_strides[axis] *= steps[axis];
  }
  return {.list = {{.copy = copy}}};
}

bool Slice::permute(const Ints& order) {
  if (!dropped_axes.empty() || !new_axes.empty() ||
      (masks.ellipsis | masks.new_axis | masks.shrink) != 0)
    return false;
  for (std::int64_t& axis : axes) axis = order[axis];
  if (!axes.empty() || starts.size() != order.size()) return !axes.empty();
  const Ints inverse = inverse_permutation(order);
  for (Ints* list : {&starts, &ends, &steps}) *list = permuted(*list, inverse);
  return true;
}

Traits Slice::traits() const {
  return {.is_idle_at_same_shape = std::count(steps.begin(), steps.end(), 1) == std::ssize(steps),
          .has_attribute_inputs = true};
}

}  // namespace kvant::core
