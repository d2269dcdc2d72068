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
  const Named tensor = node.named_input(index);
  require(tensor.layout == no_value, "input ", index, " is a sequence; expected a tensor");
  return tensor.value;
}

// In the precision of input 0.
void give_elements(Translation& node, ValueId elements, ValueId layout = no_value) {
  node.give(Named{elements, node.precision(0), layout});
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
void give_spliced(Translation& node, const Named& sequence, ValueId first, ValueId end, ValueId x) {
  const auto splice = [&](ValueId whole, ValueId from, ValueId to, ValueId middle) {
    ValueIds parts = {node.add(Slice{}, {whole, node.list({0}), from}), middle,
                      node.add(Slice{}, {whole, to, node.list({INT32_MAX})})};
    std::erase(parts, no_value);
    return joined(node, parts);
  };
  const ValueId offsets = element_offsets(node, sequence.layout);
  const bool adds = x != no_value;
  const ValueId from = entry_at(node, offsets, first);
  const ValueId to = entry_at(node, offsets, end);
  const ValueId elements = splice(sequence.value, from, to, adds ? flattened(node, x) : x);
  give_elements(
      node, elements,
      splice(sequence.layout, first, end, adds ? layout_row(node, sizes_of(node, x)) : x));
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
  for (std::size_t i = 0; i < std::max<std::size_t>(node.input_count(), 1); ++i) {
    const ValueId x = tensor_input(node, i);
    elements.push_back(flattened(node, x));
    rows.push_back(layout_row(node, sizes_of(node, x)));
  }
  const ValueId layout = joined(node, rows);
  give_elements(node, joined(node, elements), layout);
}

void translate_sequence_insert(Translation& node) {
  const Named sequence = sequence_input(node);
  const ValueId x = tensor_input(node, 1);
  if (node.optional_input(2) != no_value) {
    const ValueId place = position(node, 2, sequence.layout, 0);
    return give_spliced(node, sequence, place, place, x);
  }
  const ValueId layout = joined(node, {sequence.layout, layout_row(node, sizes_of(node, x))});
  const ValueId before = sequence.value;
  give_elements(node, joined(node, {before, flattened(node, x)}), layout);
}

void translate_sequence_erase(Translation& node) {
  const Named sequence = sequence_input(node);
  const ValueId place = position(node, 1, sequence.layout, 1);
  give_spliced(node, sequence, place, binary(node, BinaryOp::add, place, node.list({1})), no_value);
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
  const ValueId from = entry_at(node, offsets, place);
  const ValueId to = entry_at(node, offsets, binary(node, BinaryOp::add, place, one));
  give_elements(node, node.add(Reshape{}, {sliced(node, sequence.value, from, to), sizes}));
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
  const auto even_parts = [&](ValueId step) {
    const ValueId starts = node.add(Range{}, {node.scalar(0, DType::int64), length, step});
    return binary(node, BinaryOp::minimum, step, binary(node, BinaryOp::subtract, length, starts));
  };
  if (const std::optional<int> rank = node.rank(size)) return *rank > 0 ? size : even_parts(size);
  // Both readings, and then the one that its rank asks for.
  const ValueId zero = node.list({0});
  const ValueId far = node.list({INT32_MAX});
  const ValueId is_list =
      compared(node, Compare::Op::less, zero, sizes_of(node, sizes_of(node, size)));
  const auto either = [&](ValueId for_list, ValueId for_number) {
    return node.add(Select{}, {is_list, for_list, for_number}, DType::int64);
  };
  const ValueId list = flattened(node, size);
  const ValueId count = sizes_of(node, list);
  const ValueId parts = even_parts(either(far, entry_at(node, joined(node, {list, far}), zero)));
  const ValueId start = either(zero, count);
  const ValueId end = either(count, far);
  return sliced(node, joined(node, {list, parts}), start, end);
}

void translate_split_to_sequence(Translation& node) {
  const ValueId x = tensor_input(node, 0);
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
  give_elements(node, node.add(SplitToSequence{axis}, {x, sizes}), layout);
}

void translate_concat_from_sequence(Translation& node) {
  const Named sequence = sequence_input(node);
  give_elements(node, node.add(ConcatFromSequence{node.integer("axis"), node.flag("new_axis")},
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
