#include "base/limits.h"
#include "layers/math/reduce.h"
#include "layers/nn/filtered_resize.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/quant/convert.h"
#include "layers/shape/block_shuffle.h"
#include "layers/shape/reshape.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

void give_channels_last(Translation& node, const Layer& layer, int rank) {
  const ValueId x = to_channels_last(node, node.input(0), rank);
  node.give(to_channels_first(node, node.add(layer, {x}), rank));
}

template <Pooling::Kind kind>
void translate_pool(Translation& node) {
  require(node.has("kernel_shape"), "it lacks the attribute 'kernel_shape'");
  Pooling layer{.kind = kind, .window = read_window(node), .round_up = node.flag("ceil_mode")};
  if (kind == Pooling::Kind::average) layer.count_padding = node.flag("count_include_pad");
  const int rank = convolution_rank(node, node.input(0), no_value);
  give_channels_last(node, layer, rank);
  if (kind == Pooling::Kind::average) return;
  const PoolingIndexes indexes{layer.window, layer.round_up, node.flag("storage_order")};
  if (!node.wants_output(1)) return;
  const ValueId x = to_channels_last(node, node.input(0), rank);
  node.give(to_channels_first(node, node.add(indexes, {x}, DType::int64), rank), 1);
}

// `pool` gives the sums of what it is handed.
template <class Pool>
void give_norm(Translation& node, const Pool& pool) {
  const std::int64_t p = node.integer("p", 2);
  require(p > 0, "its p is ", p, "; expected a positive number");
  const auto raised = [&](ValueId x, float power) {
    return p == 1 ? x : binary(node, BinaryOp::power, x, node.scalar(power));
  };
  const auto power = static_cast<float>(p);
  node.give(raised(pool(raised(unary(node, {UnaryOp::abs}, node.input(0)), power)), 1 / power));
}

void translate_lp_pool(Translation& node) {
  const Pooling layer{Pooling::Kind::average, read_window(node), node.flag("ceil_mode"), true};
  if (layer.round_up) node.refuse("ceil_mode");
  const int rank = convolution_rank(node, node.input(0), no_value);
  give_norm(node, [&](ValueId x) {
    const ValueId means = node.add(layer, {to_channels_last(node, x, rank)});
    return times(node, to_channels_first(node, means, rank),
                 static_cast<float>(Shape(layer.window.size).count()));
  });
}

void translate_global_lp_pool(Translation& node) {
  give_norm(node,
            [&](ValueId x) { return node.add(Reduce{.no_axes = Reduce::NoAxes::spatial}, {x}); });
}

template <Reduce::Kind kind>
void translate_global_pool(Translation& node) {
  const ValueId x = node.input(0);
  const Reduce layer{.kind = kind, .no_axes = Reduce::NoAxes::spatial};
  node.give(node.with_rank(node.add(layer, {x}), node.rank(x)));
}

template <bool to_space>
void translate_depth_shuffle(Translation& node) {
  const bool channel_major = node.choice("mode", {"DCR", "CRD"}) == 1;
  give_channels_last(node, DepthShuffle{to_space, node.integer("blocksize"), channel_major}, 4);
}

void translate_lrn(Translation& node) {
  const std::int64_t size = node.integer("size");
  require(size > 0 && size <= max_elements, "its size is ", size, "; expected a positive number");
  const ValueId x = node.input(0);
  // As [batch, channels, pixels], the channels are what a pooling window slides along.
  const ValueId squares = node.add(Reshape{Reshape::Mode::sizes_or_same, {0, 0, -1}},
                                   {unary(node, {UnaryOp::square}, x)});
  const Pooling pooling{
      .kind = Pooling::Kind::average,
      .window = {.size = {size}, .pads_before = {(size - 1) / 2}, .pads_after = {size / 2}},
      .count_padding = true};
  const ValueId means = node.add(Reshape{}, {node.add(pooling, {squares}), sizes_of(node, x)});
  const ValueId scaled = times(node, means, node.real("alpha", 1e-4F));
  const ValueId base = binary(node, BinaryOp::add, scaled, node.scalar(node.real("bias", 1)));
  const ValueId power = binary(node, BinaryOp::power, base, node.scalar(node.real("beta", 0.75F)));
  node.give(binary(node, BinaryOp::divide, x, power));
}

// QOperator graphs interpolate codes as plain integers.
void give_resized(Translation& node, const Layer& layer, ValueId sizes, ValueId scales,
                  ValueId region = no_value) {
  const ValueId x = node.input(0);
  const DType dtype = node[x].dtype;
  const auto* plain = layer.as<Resize>();
  if (is_float(dtype) || (plain != nullptr && plain->mode == Resize::Mode::nearest)) {
    return node.give(node.add(layer, {x, sizes, scales, region}));
  }
  const QuantParams whole = QuantParams::per_tensor(1);
  const ValueId codes = node.add(Reinterpret{}, {x}, {dtype, whole});
  node.give(node.add(Reinterpret{},
                     {node.add(layer, {codes, sizes, scales, region}, {dtype, whole})}, dtype));
}

// Upsample, and Resize before opset 11.
void translate_early_resize(Translation& node) {
  Resize layer{.scales = node.reals("scales")};
  if (node.choice("mode", {"nearest", "linear", "bilinear"}) > 0) layer.mode = Resize::Mode::linear;
  const ValueId scales = node.optional_input(1);
  if (scales == no_value || node.opset() < 10 || layer.mode != Resize::Mode::nearest) {
    return give_resized(node, layer, no_value, scales);
  }
  // An axis that grows rounds down, and one that shrinks rounds up. Lowering drops an idle step.
  const auto limited = [&](BinaryOp op) { return binary(node, op, scales, node.scalar(1)); };
  const ValueId shrunk = node.add(Resize{.nearest = Resize::Nearest::ceil},
                                  {node.input(0), no_value, limited(BinaryOp::minimum)});
  node.give(node.add(layer, {shrunk, no_value, limited(BinaryOp::maximum)}));
}

// Replaces `sizes` by those of the one scale at which the input fits within them, or covers them.
// Returns that scale for each axis.
ValueId keep_aspect_ratio(Translation& node, const Ints& axes, bool covers, ValueId& sizes) {
  const ValueId lengths = cast(node, sizes_along(node, node.input(0), axes), DType::float32);
  const ValueId ratios = binary(node, BinaryOp::divide, cast(node, sizes, DType::float32), lengths);
  const ValueId scale =
      node.add(Reduce{covers ? Reduce::Kind::max : Reduce::Kind::min, {0}}, {ratios});
  const ValueId scaled = binary(node, BinaryOp::multiply, lengths, scale);
  sizes = cast(node, binary(node, BinaryOp::add, scaled, node.scalar(0.5F)), DType::int64);
  return node.add(Expand{}, {scale, sizes_of(node, sizes)});
}

void translate_resize(Translation& node) {
  if (node.opset() < 11) return translate_early_resize(node);
  using Grid = Resize::Grid;
  using Nearest = Resize::Nearest;
  constexpr Grid grids[] = {Grid::half_pixel,           Grid::asymmetric,
                            Grid::align_corners,        Grid::pytorch_half_pixel,
                            Grid::half_pixel_symmetric, Grid::half_pixel_for_nearest,
                            Grid::align_corners};
  constexpr Nearest roundings[] = {Nearest::round_half_down, Nearest::round_half_up, Nearest::floor,
                                   Nearest::ceil};
  const int mode = node.choice("mode", {"nearest", "linear", "cubic"});
  const Resize plain{
      .mode = mode == 0 ? Resize::Mode::nearest : Resize::Mode::linear,
      .grid = grids[node.choice(
          "coordinate_transformation_mode",
          {"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel",
           "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})],
      .nearest = roundings[node.choice(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})],
      .axes = node.integers("axes"),
      .exact_places = true};
  FilteredResize filtered{plain, mode == 2, node.real("cubic_coeff_a", -0.75F),
                          node.flag("antialias"), node.flag("exclude_outside")};
  const auto unless_empty = [&](ValueId id) {
    return id != no_value && node[id].constant && node[id].count() == 0 ? no_value : id;
  };
  const ValueId region = unless_empty(node.optional_input(1));
  ValueId scales = unless_empty(node.optional_input(2));
  ValueId sizes = unless_empty(node.optional_input(3));
  const int policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != 0 && sizes != no_value)
    scales = keep_aspect_ratio(node, plain.axes, policy == 2, sizes);
  node.accept("extrapolation_value");
  if (region != no_value && node.word("coordinate_transformation_mode") == "tf_crop_and_resize") {
    filtered.outside_value = node.real("extrapolation_value", 0);
    filtered.picks = mode == 0;
    return give_resized(node, filtered, sizes, scales, region);
  }
  const bool filters = filtered.cubic || (mode == 1 && filtered.antialias);
  give_resized(node, filters ? Layer(filtered) : Layer(plain), sizes, scales);
}

}  // namespace

std::span<const Operator> spatial_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"AveragePool", floats, translate_pool<Pooling::Kind::average>},
      {"DepthToSpace", anything, translate_depth_shuffle<true>},
      {"GlobalAveragePool", floats, translate_global_pool<Reduce::Kind::mean>},
      {"GlobalLpPool", floats, translate_global_lp_pool, 2},
      {"GlobalMaxPool", floats, translate_global_pool<Reduce::Kind::max>},
      {"LRN", floats, translate_lrn},
      {"LpPool", floats, translate_lp_pool, 2},
      {"MaxPool", numbers, translate_pool<Pooling::Kind::max>},
      {"Resize", numbers, translate_resize},
      {"SpaceToDepth", anything, translate_depth_shuffle<false>},
      {"Upsample", numbers, translate_early_resize, 7},
  };
  return list;
}

}  // namespace kvant::core::onnx
