#include <cfloat>

#include "base/limits.h"
#include "layers/math/cumulative_sum.h"
#include "layers/math/determinant.h"
#include "layers/math/reduce.h"
#include "layers/nn/normalization.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

// The axes of a Reduce operator, to apply to any value.
class Reducer {
 public:
  explicit Reducer(Translation& node)
      : node_(node),
        axes_(node.optional_input(1)),
        layer_{.axes = node.integers("axes"),
               .keep_dims = node.flag("keepdims", true),
               .no_axes = node.flag("noop_with_empty_axes") ? Reduce::NoAxes::none
                                                            : Reduce::NoAxes::all} {}

  ValueId operator()(Reduce::Kind kind, ValueId x, bool always_keep_dims = false) const {
    Reduce layer = layer_;
    layer.kind = kind;
    layer.keep_dims = layer.keep_dims || always_keep_dims;
    return node_.add(layer, {x, axes_});
  }

 private:
  Translation& node_;
  ValueId axes_;
  Reduce layer_;
};

template <Reduce::Kind kind>
void translate_reduce(Translation& node) {
  node.give(Reducer(node)(kind, node.input(0)));
}

void sum_between(Translation& node, std::optional<UnaryOp> before, std::optional<UnaryOp> after) {
  const ValueId terms = before ? unary(node, {*before}, node.input(0)) : node.input(0);
  const ValueId sum = Reducer(node)(Reduce::Kind::sum, terms);
  node.give(after ? unary(node, {*after}, sum) : sum);
}

void translate_log_sum_exp(Translation& node) {
  const Reducer reduce(node);
  const ValueId x = node.input(0);
  const auto largest = [&](bool always_keep_dims) {
    return unary(node, {UnaryOp::clamp, -FLT_MAX, FLT_MAX},
                 reduce(Reduce::Kind::max, x, always_keep_dims));
  };
  const ValueId terms =
      unary(node, {UnaryOp::exp}, binary(node, BinaryOp::subtract, x, largest(true)));
  const ValueId logarithm = unary(node, {UnaryOp::log}, reduce(Reduce::Kind::sum, terms));
  node.give(binary(node, BinaryOp::add, logarithm, largest(false)));
}

template <bool smallest>
void translate_arg_extreme(Translation& node) {
  const ArgExtreme layer{.axis = node.integer("axis", 0),
                         .smallest = smallest,
                         .last_of_equals = node.flag("select_last_index"),
                         .keep_dims = node.flag("keepdims", true)};
  node.give(node.add(layer, {node.input(0)}, DType::int64));
}

template <bool logarithmic>
void translate_softmax(Translation& node) {
  const bool flattens = node.opset() < 13;
  node.give(Softmax{.axis = node.integer("axis", flattens ? 1 : -1),
                    .through_last_axis = flattens,
                    .logarithmic = logarithmic});
}

void translate_hardmax(Translation& node) {
  const bool flattens = node.opset() < 13;
  const std::int64_t axis = node.integer("axis", flattens ? 1 : -1);
  require(axis >= -max_rank && axis < max_rank, "its axis is ", axis);
  const ValueId x = node.input(0);
  const std::int64_t end = flattens || axis == -1 ? max_rank : axis + 1;
  const ValueId length = count_of(node, x, axis, end);
  const ValueId lines =
      reshaped(node, x, {count_of(node, x, 0, axis), length, count_of(node, x, end)});
  const ValueId best = node.add(ArgExtreme{.axis = 1, .keep_dims = true}, {lines}, DType::int64);
  const ValueId is_best =
      compared(node, Compare::Op::equal, best, with_new_axes(node, count_up_to(node, length), {1}));
  node.give(reshaped(node, cast(node, is_best, DType::float32), {sizes_of(node, x)}));
}

void translate_cumulative_sum(Translation& node) {
  const CumulativeSum layer{.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")};
  node.give(node.add(layer, {node.input(0), node.input(1)}));
}

ValueId scale_channels(Translation& node, ValueId x, ValueId gain, ValueId shift) {
  const ValueId scaled = binary(node, BinaryOp::multiply, x, along_channels(node, gain, x));
  return binary(node, BinaryOp::add, scaled, along_channels(node, shift, x));
}

void translate_batch_normalization(Translation& node) {
  node.accept("momentum");  // only for training
  node.expect("training_mode", {0});
  node.expect("spatial", {1});
  node.expect("is_test", {1});
  if (node.wants_output(1) || (node.opset() < 7 && !node.has("is_test"))) node.refuse("training");
  const ValueId variance =
      binary(node, BinaryOp::add, node.input(4), node.scalar(node.real("epsilon", 1e-5F)));
  const ValueId gain =
      binary(node, BinaryOp::divide, node.input(1), unary(node, {UnaryOp::sqrt}, variance));
  const ValueId shift = binary(node, BinaryOp::subtract, node.input(2),
                               binary(node, BinaryOp::multiply, node.input(3), gain));
  node.give(scale_channels(node, node.input(0), gain, shift));
}

void translate_instance_normalization(Translation& node) {
  const ValueId x = node.input(0);
  const Normalization layer{.first_axis = 2, .epsilon = node.real("epsilon", 1e-5F)};
  const ValueIds inputs = {x, along_channels(node, node.input(1), x),
                           along_channels(node, node.input(2), x)};
  node.give(node.with_rank(node.add(layer, inputs), node.rank(x)));
}

// Before opset 21, the gain and the shift have an element for each group.
void translate_group_normalization(Translation& node) {
  node.accept("stash_type");
  const ValueId x = node.input(0);
  const std::int64_t groups = node.integer("num_groups");
  require(groups > 0, "it has ", groups, " groups");
  // The reshape fails unless the groups hold whole channels.
  const ValueId channels =
      binary(node, BinaryOp::divide, sizes_of(node, x, 1, 2), node.list({groups}));
  const ValueId grouped = reshaped(
      node, x, {sizes_of(node, x, 0, 1), node.list({groups}), channels, count_of(node, x, 2)});
  const Reshape by_group{.dims = {groups, -1, 1}};
  const Normalization layer{.first_axis = 2, .epsilon = node.real("epsilon", 1e-5F)};
  const ValueId result = node.add(
      layer, {grouped, node.add(by_group, {node.input(1)}), node.add(by_group, {node.input(2)})});
  node.give(node.with_rank(reshaped(node, result, {sizes_of(node, x)}), node.rank(x)));
}

void translate_mean_variance_normalization(Translation& node) {
  const Reduce mean_of{Reduce::Kind::mean,
                       node.has("axes") ? node.integers("axes") : Ints{0, 2, 3}};
  const ValueId x = node.input(0);
  const ValueId centred = binary(node, BinaryOp::subtract, x, node.add(mean_of, {x}));
  const ValueId deviation =
      unary(node, {UnaryOp::sqrt}, node.add(mean_of, {unary(node, {UnaryOp::square}, centred)}));
  node.give(binary(node, BinaryOp::divide, centred,
                   binary(node, BinaryOp::add, deviation, node.scalar(1e-9F))));
}

// The mean and the inverse deviation, which LayerNormalization may also give.
void give_statistics(Translation& node, const Normalization& layer) {
  const ValueId x = node.input(0);
  const ValueId end = layer.first_axis < 0
                          ? node.scalar(0, DType::int64)
                          : node.add(ShapeOf{ShapeOf::Result::rank}, {x}, DType::int64);
  const ValueId axes =
      node.add(Range{}, {node.list({layer.first_axis}), end, node.scalar(1, DType::int64)});
  const Reduce mean_of{Reduce::Kind::mean};
  const ValueId mean = node.add(mean_of, {x, axes});
  const ValueId variance =
      node.add(mean_of, {binary(node, BinaryOp::squared_difference, x, mean), axes});
  node.set_precision(1, {});  // float32, the `stash_type`
  node.set_precision(2, {});
  node.give(mean, 1);
  node.give(unary(node, {UnaryOp::rsqrt},
                  binary(node, BinaryOp::add, variance, node.scalar(layer.epsilon))),
            2);
}

template <Normalization::Kind kind>
void translate_layer_normalization(Translation& node) {
  node.expect("stash_type", {1});
  const Normalization layer{
      .kind = kind, .first_axis = node.integer("axis", -1), .epsilon = node.real("epsilon", 1e-5F)};
  const bool centres = kind == Normalization::Kind::standard;
  node.give(layer, centres ? 3 : 2);
  if (!centres) node.set_precision(0, {node.precision(1).type});
  if (centres && node.outputs().size() > 1) give_statistics(node, layer);
}

void translate_lp_normalization(Translation& node) {
  node.expect("p", {2, 1});
  const std::int64_t axis = node.integer("axis", -1);
  if (node.integer("p", 2) == 2)
    return node.give(Normalization{Normalization::Kind::l2, axis, axis, FLT_MIN});
  const ValueId x = node.input(0);
  const ValueId norm = node.add(Reduce{.axes = {axis}}, {unary(node, {UnaryOp::abs}, x)});
  node.give(
      binary(node, BinaryOp::divide, x, unary(node, {UnaryOp::clamp, FLT_MIN, infinity}, norm)));
}

}  // namespace

std::span<const Operator> reduction_operators() {
  using enum Operator::Takes;
  using Kind = Reduce::Kind;
  static constexpr Operator list[] = {
      {"ArgMax", numbers, translate_arg_extreme<false>},
      {"ArgMin", numbers, translate_arg_extreme<true>},
      {"BatchNormalization", floats, translate_batch_normalization, 6},
      {"CumSum", numbers, translate_cumulative_sum},
      {"Det", floats, [](Translation& node) { node.give(Determinant{}); }},
      {"GroupNormalization", floats, translate_group_normalization},
      {"Hardmax", floats, translate_hardmax},
      {"InstanceNormalization", floats, translate_instance_normalization},
      {"LayerNormalization", floats, translate_layer_normalization<Normalization::Kind::standard>},
      {"LogSoftmax", floats, translate_softmax<true>},
      {"LpNormalization", floats, translate_lp_normalization},
      {"MeanVarianceNormalization", floats, translate_mean_variance_normalization, 9},
      {"RMSNormalization", floats, translate_layer_normalization<Normalization::Kind::rms>},
      {"ReduceL1", numbers, [](Translation& node) { sum_between(node, UnaryOp::abs, {}); }},
      {"ReduceL2", floats,
       [](Translation& node) { sum_between(node, UnaryOp::square, UnaryOp::sqrt); }},
      {"ReduceLogSum", floats, [](Translation& node) { sum_between(node, {}, UnaryOp::log); }},
      {"ReduceLogSumExp", floats, translate_log_sum_exp},
      {"ReduceMax", anything, translate_reduce<Kind::max>},
      {"ReduceMean", numbers, translate_reduce<Kind::mean>},
      {"ReduceMin", anything, translate_reduce<Kind::min>},
      {"ReduceProd", numbers, translate_reduce<Kind::product>},
      {"ReduceSum", numbers, translate_reduce<Kind::sum>},
      {"ReduceSumSquare", numbers,
       [](Translation& node) { sum_between(node, UnaryOp::square, {}); }},
      {"SimplifiedLayerNormalization", floats,
       translate_layer_normalization<Normalization::Kind::rms>},
      {"Softmax", floats, translate_softmax<false>},
  };
  return list;
}

}  // namespace kvant::core::onnx
