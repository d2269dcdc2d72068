#include <numeric>

#include "layers/math/cumulative_sum.h"
#include "layers/math/reduce.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/sequence.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"

// Sequences, as arithmetic on their two values. Where shapes decide the layout it is folded, and
// only slices and concatenations are left.
namespace kvant::core::onnx {
namespace {

Named sequence_input(Translation& node) {
  const Named sequence = node.named_input(0);
  require(sequence.layout != no_value, "input 0 is a tensor; expected a sequence");
  return sequence;
}

ValueId tensor_input(Translation& node, std::size_t index) {
  require(node.named_input(index).layout == no_value, "input ", index,
          " is a sequence; expected a tensor");
  return node.input(index);
}

ValueId flattened(Translation& node, ValueId x) {
  return reshaped(
      node, x,
      {with_new_axes(node, node.add(ShapeOf{ShapeOf::Result::count}, {x}, DType::int64), {0})});
}

// Of a layout, for one tensor with these sizes.
ValueId layout_row(Translation& node, ValueId sizes) {
  const ValueId padded = joined(node, {sizes_of(node, sizes), sizes, node.list(Ints(max_rank, 1))});
  return with_new_axes(node, node.add(Slice{{0}, {sequence_layout_width}}, {padded}), {0});
}

// Where each tensor starts among the elements, and where the last ends.
ValueId element_offsets(Translation& node, ValueId layout) {
  const ValueId sizes = node.add(Slice{{1}, {sequence_layout_width}, {1}}, {layout});
  const ValueId counts = node.add(Reduce{Reduce::Kind::product, {1}, false}, {sizes});
  return joined(node, {node.list({0}), node.add(CumulativeSum{}, {counts})});
}

// As a list of one, counted from the front. Without that input, it is `from_end` before the end.
ValueId position(Translation& node, std::size_t input, ValueId layout, std::int64_t from_end) {
  const ValueId length = sizes_of(node, layout, 0, 1);
  if (node.optional_input(input) == no_value)
    return binary(node, BinaryOp::subtract, length, node.list({from_end}));
  const ValueId given =
      node.add(Reshape{.dims = {1}}, {cast(node, tensor_input(node, input), DType::int64)});
  const ValueId is_negative = compared(node, Compare::Op::less, given, node.list({0}));
  return node.add(Select{}, {is_negative, binary(node, BinaryOp::add, given, length), given},
                  DType::int64);
}

// Fails for a place outside the list.
ValueId entry_at(Translation& node, ValueId list, ValueId place) {
  return node.add(Gather{.wraps = false}, {list, place});
}

// With the tensors from `first` up to `end` replaced by `x`, if that is given.
Named spliced(Translation& node, const Named& sequence, ValueId first, ValueId end, ValueId x) {
  const auto splice = [&](ValueId whole, ValueId from, ValueId to, ValueId middle) {
    ValueIds parts = {node.add(Slice{}, {whole, node.list({0}), from}), middle,
                      node.add(Slice{}, {whole, to, node.list({INT32_MAX})})};
    std::erase(parts, no_value);
    return joined(node, parts);
  };
  const ValueId offsets = element_offsets(node, sequence.layout);
  const bool adds = x != no_value;
  return {splice(sequence.value, entry_at(node, offsets, first), entry_at(node, offsets, end),
                 adds ? flattened(node, x) : x),
          {sequence.precision.type},
          splice(sequence.layout, first, end, adds ? layout_row(node, sizes_of(node, x)) : x)};
}

void translate_sequence_empty(Translation& node) {
  const std::int64_t type = node.integer("dtype", 1);
  node.give(Named{node.constant(Tensor(computed_type(type), {0})),
                  {float_type(type)},
                  node.constant(Tensor(DType::int64, {0, sequence_layout_width}))});
}

void translate_sequence_construct(Translation& node) {
  ValueIds elements;
  ValueIds rows;
  for (const ValueId x : node.all_inputs()) {
    elements.push_back(flattened(node, x));
    rows.push_back(layout_row(node, sizes_of(node, x)));
  }
  node.give(Named{joined(node, elements), {node.precision(0).type}, joined(node, rows)});
}

void translate_sequence_insert(Translation& node) {
  const Named sequence = sequence_input(node);
  const ValueId place = position(node, 2, sequence.layout, 0);
  node.give(spliced(node, sequence, place, place, tensor_input(node, 1)));
}

void translate_sequence_erase(Translation& node) {
  const Named sequence = sequence_input(node);
  const ValueId place = position(node, 1, sequence.layout, 1);
  node.give(
      spliced(node, sequence, place, binary(node, BinaryOp::add, place, node.list({1})), no_value));
}

void translate_sequence_at(Translation& node) {
  const Named sequence = sequence_input(node);
  node.input(1);
  const ValueId one = node.list({1});
  const ValueId place = position(node, 1, sequence.layout, 0);
  const ValueId row = node.add(Reshape{.dims = {-1}}, {entry_at(node, sequence.layout, place)});
  const ValueId sizes =
      sliced(node, row, one, binary(node, BinaryOp::add, entry_at(node, row, node.list({0})), one));
  const ValueId offsets = element_offsets(node, sequence.layout);
  const ValueId elements = sliced(node, sequence.value, entry_at(node, offsets, place),
                                  entry_at(node, offsets, binary(node, BinaryOp::add, place, one)));
  node.give(node.add(Reshape{}, {elements, sizes}));
}

void translate_sequence_length(Translation& node) {
  node.give(node.with_rank(
      node.add(ShapeOf{ShapeOf::Result::count, 0, 1}, {sequence_input(node).layout}, DType::int64),
      0));
}

// The sizes of the parts. One number asks for parts of that size, and what remains.
ValueId split_sizes(Translation& node, ValueId length) {
  const ValueId given = node.optional_input(1);
  const ValueId size =
      given == no_value ? node.scalar(1, DType::int64) : cast(node, given, DType::int64);
  const std::optional<int> rank = node.rank(size);
  if (!rank) fail(Fault::unsupported, "sizes of unknown rank");
  if (*rank > 0) return size;
  const ValueId starts = node.add(Range{}, {node.scalar(0, DType::int64), length, size});
  return binary(node, BinaryOp::minimum, size, binary(node, BinaryOp::subtract, length, starts));
}

void translate_split_to_sequence(Translation& node) {
  const ValueId x = node.input(0);
  const std::int64_t axis = node.integer("axis", 0);
  require(axis >= -max_rank && axis < max_rank, "its axis is ", axis);
  const bool keeps_axis = node.flag("keepdims", true) || node.optional_input(1) != no_value;
  const ValueId sizes =
      split_sizes(node, node.add(Gather{}, {sizes_of(node, x), node.list({axis})}));
  const ValueId after = axis == -1 ? node.list({}) : sizes_of(node, x, axis + 1);
  const ValueId before = sizes_of(node, x, 0, axis);
  const ValueId row =
      layout_row(node, keeps_axis ? sizes_of(node, x) : joined(node, {before, after}));
  ValueId layout = node.add(Expand{}, {row, joined(node, {sizes_of(node, sizes), node.list({1})})});
  if (keeps_axis) {
    Ints axes(sequence_layout_width);
    std::iota(axes.begin(), axes.end(), -1);
    const ValueId is_split =
        compared(node, Compare::Op::equal, node.list(axes), sizes_of(node, before));
    layout = node.add(Select{}, {is_split, with_new_axes(node, sizes, {1}), row}, DType::int64);
  }
  node.give(Named{node.add(SplitToSequence{axis}, {x, sizes}), {node.precision(0).type}, layout});
}

void translate_concat_from_sequence(Translation& node) {
  const Named sequence = sequence_input(node);
  node.give(node.add(ConcatFromSequence{node.integer("axis"), node.flag("new_axis")},
                     {sequence.value, sequence.layout}));
}

}  // namespace

std::span<const Operator> sequence_operators() {
  using enum Operator::Takes;
  static constexpr Operator table[] = {
      {"ConcatFromSequence", sequences_too, translate_concat_from_sequence},
      {"SequenceAt", sequences_too, translate_sequence_at},
      {"SequenceConstruct", anything, translate_sequence_construct},
      {"SequenceEmpty", anything, translate_sequence_empty},
      {"SequenceErase", sequences_too, translate_sequence_erase},
      {"SequenceInsert", sequences_too, translate_sequence_insert},
      {"SequenceLength", sequences_too, translate_sequence_length},
      {"SplitToSequence", anything, translate_split_to_sequence},
  };
  return table;
}

}  // namespace kvant::core::onnx
