#include <cmath>

#include <algorithm>

#include "layers/math/compare.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/scatter.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"
#include "tensor/elements.h"

namespace kvant::core::onnx {
namespace {

StoredTensor constant_attribute(Translation& node) {
  if (node.has("value_float")) return {Tensor::of_floats({}, {node.real("value_float", 0)})};
  if (node.has("value_int"))
    return {Tensor::of_ints(DType::int64, {}, {node.integer("value_int")})};
  if (node.has("value_floats")) {
    const std::vector<float> values = node.reals("value_floats");
    return {Tensor::of_floats({std::ssize(values)}, values)};
  }
  if (node.has("value_ints")) {
    const Ints values = node.integers("value_ints");
    return {Tensor::of_ints(DType::int64, {std::ssize(values)}, values)};
  }
  if (!node.has("value")) fail(Fault::unsupported, "a value that is not dense numbers");
  return node.read_tensor(node.get("value", Attribute::Type::tensor));
}

void translate_constant(Translation& node) {
  const StoredTensor stored = constant_attribute(node);
  node.give(node.constant(stored.values));
  node.set_precision(0, {stored.type});
}

void translate_constant_of_shape(Translation& node) {
  const Attribute* given = node.find("value", Attribute::Type::tensor);
  const StoredTensor stored =
      given != nullptr ? node.read_tensor(*given) : StoredTensor{Tensor(DType::float32, {})};
  require(stored.values.count() == 1, "its value has ", stored.values.count(),
          " elements; expected 1");
  node.give(node.add(Expand{}, {node.constant(stored.values.reshaped({})), node.input(0)}));
  node.set_precision(0, {stored.type});
}

void translate_concat(Translation& node) {
  const ValueId whole = joined(node, node.all_inputs(), node.integer("axis"));
  node.give(node.with_rank(whole, node.rank(node.input(0))));
}

void translate_split(Translation& node) {
  const auto parts = std::ssize(node.outputs());
  require(parts > 0 && node.integer("num_outputs", parts) == parts, "it has ", parts,
          " outputs, which num_outputs contradicts");
  const ValueId x = node.input(0);
  const ValueIds pieces =
      node.add_many(Split{node.integer("axis", 0), node.integers("split")},
                    {x, node.optional_input(1)}, std::vector<Encoding>(parts, node[x].dtype));
  for (std::size_t i = 0; i < pieces.size(); ++i) node.give(pieces[i], i);
}

void translate_reshape(Translation& node) {
  const auto mode = node.flag("allowzero") ? Reshape::Mode::sizes : Reshape::Mode::sizes_or_same;
  const Value& x = node[node.input(0)];
  const Value& sizes = node[node.input(1)];
  if (x.dtype != DType::uint8 || !x.constant || !sizes.constant) return node.give(Reshape{mode}, 2);
  // Packed weights, which the operators that unpack them need as constants.
  Operands operands{{x, sizes}, {x}};
  Reshape{mode}.infer(operands);
  node.give(node.constant(x.constant->reshaped(operands.output().shape)));
}

void translate_flatten(Translation& node) {
  const Reshape flatten{Reshape::Mode::flatten, {node.integer("axis", 1)}};
  node.give(node.with_rank(node.add(flatten, {node.input(0)}), 2));
}

template <Reshape::Mode mode>
void change_rank(Translation& node) {
  node.give(Reshape{mode, node.integers("axes")}, 2);
}

// Walking backwards from before an axis's start, ONNX takes its first element, and `Slice` none.
ValueId slice_starts(Translation& node) {
  const auto may_be_below = [&](ValueId id, std::int64_t limit) {
    if (!node[id].constant || !is_integer(node[id].dtype)) return true;
    const Ints values = node[id].constant->to_ints();
    return std::any_of(values.begin(), values.end(), [&](std::int64_t x) { return x < limit; });
  };
  const ValueId starts = node.input(1);
  const ValueId steps = node.optional_input(4);
  if (steps == no_value || !node[steps].constant || !may_be_below(steps, 0) ||
      !may_be_below(starts, -1))
    return starts;
  ValueId axes = node.optional_input(3);
  if (axes == no_value) axes = count_up_to(node, sizes_of(node, starts));
  const ValueId lengths = node.add(Gather{}, {sizes_of(node, node.input(0)), axes});
  return binary(node, BinaryOp::maximum, cast(node, starts, DType::int64),
                unary(node, {UnaryOp::negate}, lengths));
}

void translate_slice(Translation& node) {
  if (node.opset() >= 10) {
    return node.give(node.add(Slice{}, {node.input(0), slice_starts(node), node.input(2),
                                        node.optional_input(3), node.optional_input(4)}));
  }
  node.give(Slice{node.integers("starts"), node.integers("ends"), node.integers("axes")});
}

// The layer's own value is a float32.
bool fits_float32(const Value& value) {
  if (value.dtype == DType::float32 || bits_of(value.dtype) <= 16) return true;
  if (!value.constant) return false;
  const double number = load_double(value.dtype, value.constant->data(), 0);
  return std::fabs(number) <= 0x1p24 && static_cast<float>(number) == number;
}

void translate_pad(Translation& node) {
  constexpr Pad::Mode modes[] = {Pad::Mode::constant, Pad::Mode::reflect, Pad::Mode::edge,
                                 Pad::Mode::wrap};
  Pad pad{modes[node.choice("mode", {"constant", "reflect", "edge", "wrap"})]};
  const ValueId x = node.input(0);
  if (node.opset() < 11) {
    pad.value = node.real("value", 0);
    return node.give(node.add(pad, {x, node.list(node.integers("pads"))}));
  }
  ValueId value = node.optional_input(2);
  if (value != no_value && node[value].constant && node[value].count() == 0) value = no_value;
  const ValueId counts = node.input(1);
  const ValueId axes = node.optional_input(3);
  if (value != no_value && pad.mode == Pad::Mode::constant && !fits_float32(node[value])) {
    const ValueId trues = node.add(Expand{}, {node.scalar(1, DType::boolean), sizes_of(node, x)});
    const ValueIds choices = {node.add(pad, {trues, counts, no_value, axes}),
                              node.add(pad, {x, counts, no_value, axes}),
                              node.add(Reshape{}, {value, node.list({})})};
    return node.give(node.with_rank(node.add(Select{}, choices, node[x].dtype), node.rank(x)));
  }
  // As an attribute, lowering can see it before shapes are known.
  if (const auto known = known_scalar(node, value);
      known && (node[x].is_real() || bits_of(node[x].dtype) <= 16)) {
    pad.value = *known;
    value = no_value;
  }
  node.give(node.add(pad, {x, counts, value, axes}));
}

void translate_shape(Translation& node) {
  node.give(
      sizes_of(node, node.input(0), node.integer("start", 0), node.integer("end", INT32_MAX)));
}

void translate_size(Translation& node) {
  node.give(node.add(ShapeOf{ShapeOf::Result::count}, {node.input(0)}, DType::int64));
}

void translate_range(Translation& node) {
  node.expect("stash_type", {1});
  node.give(Range{}, 3);
}

// For each element of a matrix of `x`, how far it lies above the main diagonal.
ValueId diagonal_numbers(Translation& node, ValueId x) {
  const ValueId rows = with_new_axes(node, count_up_to(node, sizes_of(node, x, -2, -1)), {1});
  return binary(node, BinaryOp::subtract, count_up_to(node, sizes_of(node, x, -1)), rows);
}

void translate_eye_like(Translation& node) {
  const ValueId x = node.input(0);
  const ValueId ones = compared(node, Compare::Op::equal, diagonal_numbers(node, x),
                                node.list({node.integer("k", 0)}));
  const std::int64_t type = node.integer("dtype", 0);
  node.give(cast(node, ones, type != 0 ? computed_type(type) : node[x].dtype));
  if (type != 0) node.set_precision(0, {float_type(type)});
}

// Gathers by pairs of a time and an item.
void translate_reverse_sequence(Translation& node) {
  using enum BinaryOp;
  const std::int64_t time_axis = node.flag("time_axis") ? 1 : 0;
  const std::int64_t batch_axis = node.flag("batch_axis", true) ? 1 : 0;
  require(time_axis != batch_axis, "its time and its batch are one axis");
  const ValueId x = node.input(0);
  const auto along = [&](std::int64_t axis, ValueId list) {
    return with_new_axes(node, list, {1 - axis, 2});
  };
  const auto places = [&](std::int64_t axis) {
    return along(axis, count_up_to(node, sizes_of(node, x, axis, axis + 1)));
  };
  const ValueId times = places(time_axis);
  const ValueId last = binary(node, subtract, along(batch_axis, node.input(1)), node.list({1}));
  ValueIds pair(2);
  pair[time_axis] = node.add(Select{},
                             {compared(node, Compare::Op::greater, times, last), times,
                              binary(node, subtract, last, times)},
                             DType::int64);
  pair[batch_axis] = node.add(Expand{}, {places(batch_axis), sizes_of(node, pair[time_axis])});
  node.give(node.add(GatherNd{.wraps = false}, {x, joined(node, pair, 2)}));
}

// Negative counts of padding crop.
void translate_center_crop_pad(Translation& node) {
  const ValueId x = node.input(0);
  const Ints axes = node.integers("axes");
  const ValueId lengths = sizes_along(node, x, axes);
  const ValueId total =
      binary(node, BinaryOp::subtract, cast(node, node.input(1), DType::int64), lengths);
  const ValueId before = binary(node, BinaryOp::divide, total, node.list({2}));
  const ValueId counts = joined(node, {before, binary(node, BinaryOp::subtract, total, before)});
  node.give(node.add(Pad{.axes = axes}, {x, counts}));
}

void translate_trilu(Translation& node) {
  const ValueId x = node.input(0);
  const ValueId diagonal = diagonal_numbers(node, x);
  const ValueId given = node.optional_input(1);
  const ValueId edge = given != no_value ? given : node.scalar(0, DType::int64);
  const auto op = node.flag("upper", true) ? Compare::Op::greater_equal : Compare::Op::less_equal;
  const ValueId kept = compared(node, op, diagonal, edge);
  node.give(node.add(Select{}, {kept, x, node.scalar(0, node[x].dtype)}, node[x].dtype));
}

void translate_one_hot(Translation& node) {
  const std::int64_t axis = node.integer("axis", -1);
  node.set_precision(0, {node.precision(2).type});
  const ValueId depth = node.add(Reshape{}, {cast(node, node.input(1), DType::int64)});
  const ValueId indexes = with_new_axes(node, cast(node, node.input(0), DType::int64), {axis});
  // The places lie along `axis`, with axes of size 1 after it.
  const ValueId ones =
      node.add(Expand{}, {node.list({1}), sizes_of(node, sizes_of(node, indexes, axis))});
  const ValueId dims =
      node.add(Concat{}, {node.list({-1}), node.add(Slice{{1}, {INT32_MAX}}, {ones})});
  const ValueId places = node.add(Reshape{}, {count_up_to(node, depth), dims});
  const auto hits = [&](ValueId wanted) {
    return compared(node, Compare::Op::equal, indexes, wanted);
  };
  const ValueId from_start = hits(places);
  const ValueId from_end = hits(binary(node, BinaryOp::subtract, places, depth));
  const ValueId hot = node.add(Compare{Compare::Op::either}, {from_start, from_end});
  node.give(node.add(Gather{}, {node.input(2), cast(node, hot, DType::int32)}));
}

void translate_scatter(Translation& node, Scatter scatter) {
  scatter.reduction = static_cast<Scatter::Reduction>(
      node.choice("reduction", {"none", "add", "mul", "max", "min"}));
  node.give(scatter, 3);
}

void translate_scatter_elements(Translation& node) {
  translate_scatter(node, {.by_element = true, .axis = node.integer("axis", 0)});
}

}  // namespace

std::span<const Operator> movement_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"CenterCropPad", anything, translate_center_crop_pad},
      {"Concat", anything, translate_concat, 4},
      {"Constant", anything, translate_constant},
      {"ConstantOfShape", integers, translate_constant_of_shape},
      {"Expand", anything,
       [](Translation& node) { node.give(node.add(Expand{}, {node.input(0), node.input(1)})); }},
      {"EyeLike", anything, translate_eye_like},
      {"Flatten", anything, translate_flatten},
      {"Gather", anything,
       [](Translation& node) { node.give(Gather{node.integer("axis", 0)}, 2); }},
      {"GatherElements", anything,
       [](Translation& node) { node.give(GatherElements{node.integer("axis", 0)}, 2); }},
      {"GatherND", anything,
       [](Translation& node) { node.give(GatherNd{node.integer("batch_dims", 0)}, 2); }},
      {"OneHot", numbers, translate_one_hot},
      {"Pad", anything, translate_pad, 2},
      {"Range", numbers, translate_range},
      {"Reshape", anything, translate_reshape, 5},
      {"ReverseSequence", anything, translate_reverse_sequence},
      {"Scatter", anything, translate_scatter_elements},
      {"ScatterElements", anything, translate_scatter_elements},
      {"ScatterND", anything, [](Translation& node) { translate_scatter(node, {}); }},
      {"Shape", anything, translate_shape},
      {"Size", anything, translate_size},
      {"Slice", anything, translate_slice},
      {"Split", anything, translate_split, 2},
      {"Squeeze", anything, change_rank<Reshape::Mode::squeeze>},
      {"Tile", anything, [](Translation& node) { node.give(Tile{}, 2); }, 6},
      {"Transpose", anything,
       [](Translation& node) {
         node.give(transposed(node, node.input(0), node.integers("perm")));
       }},
      {"Trilu", anything, translate_trilu},
      {"Unsqueeze", anything, change_rank<Reshape::Mode::unsqueeze>},
  };
  return list;
}

}  // namespace kvant::core::onnx
