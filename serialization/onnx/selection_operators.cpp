#include "layers/detection/detection.h"
#include "layers/math/top_k.h"
#include "layers/math/unique.h"
#include "layers/shape/gather.h"
#include "layers/shape/non_zero.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

void translate_top_k(Translation& node) {
  node.flag("sorted");  // sorted is one of the orders that 0 allows
  const bool is_early = node.opset() < 10;
  const TopK layer{.count = is_early ? node.integer("k") : 1,
                   .axis = node.integer("axis", -1),
                   .smallest = !node.flag("largest", true)};
  const ValueId x = node.input(0);
  const ValueIds outputs =
      node.add_many(layer, {x, is_early ? no_value : node.input(1)}, {node[x].dtype, DType::int64});
  node.give(outputs[0], 0);
  node.give(outputs[1], 1);
}

// `outputs` are a tensor with room for the most along `axis`, and how much of it is filled.
ValueId filled_part(Translation& node, const ValueIds& outputs, std::int64_t axis) {
  return node.add(Slice{.starts = {0}, .axes = {axis}}, {outputs[0], no_value, outputs[1]});
}

void translate_non_max_suppression(Translation& node) {
  const ValueIds outputs =
      node.add_many(NonMaxSuppression{.centred = node.flag("center_point_box")},
                    {node.input(0), node.input(1), node.optional_input(2), node.optional_input(3),
                     node.optional_input(4)},
                    {DType::int64, DType::int64});
  node.give(filled_part(node, outputs, 0));
}

ValueId places_not_zero(Translation& node, ValueId x) {
  return filled_part(node, node.add_many(NonZero{}, {x}, {DType::int64, DType::int64}), 1);
}

void translate_compress(Translation& node) {
  const Reshape flatten{.dims = {-1}};
  const ValueId places = node.add(flatten, {places_not_zero(node, node.input(1))});
  const ValueId x = node.has("axis") ? node.input(0) : node.add(flatten, {node.input(0)});
  node.give(node.add(Gather{node.integer("axis", 0)}, {x, places}));
}

void translate_unique(Translation& node) {
  const ValueId x =
      node.has("axis") ? node.input(0) : node.add(Reshape{.dims = {-1}}, {node.input(0)});
  const Unique layer{node.integer("axis", 0), node.flag("sorted", true)};
  const ValueIds found = node.add_many(layer, {x}, std::vector<Encoding>(4, DType::int64));
  const ValueId firsts = filled_part(node, found, 0);
  node.give(node.add(Gather{layer.axis}, {x, firsts}));
  node.give(firsts, 1);
  node.give(found[2], 2);
  node.give(filled_part(node, {found[3], found[1]}, 0), 3);
}

void translate_efficient_nms(Translation& node) {
  node.choice("plugin_version", {"1"});
  node.accept("plugin_namespace");
  const EfficientNms layer{node.integer("max_output_boxes", 100),
                           node.real("score_threshold", 0.5F),
                           node.real("iou_threshold", 0.5F),
                           node.integer("background_class", -1),
                           node.flag("box_coding"),
                           node.flag("class_agnostic")};
  ValueId scores = node.input(1);
  if (node.flag("score_activation")) scores = unary(node, {UnaryOp::sigmoid}, scores);
  const ValueIds outputs =
      node.add_many(layer, {node.input(0), scores, node.optional_input(2)},
                    {DType::int32, DType::float32, DType::float32, DType::int32});
  for (std::size_t i = 0; i < outputs.size(); ++i) node.give(outputs[i], i);
}

}  // namespace

std::span<const Operator> selection_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"Compress", anything, translate_compress},
      {"EfficientNMS_TRT", floats, translate_efficient_nms},
      {"NonMaxSuppression", floats, translate_non_max_suppression},
      {"NonZero", anything,
       [](Translation& node) { node.give(places_not_zero(node, node.input(0))); }},
      {"TopK", numbers, translate_top_k},
      {"TRT.EfficientNMS_TRT", floats, translate_efficient_nms},
      {"Unique", anything, translate_unique},
  };
  return list;
}

}  // namespace kvant::core::onnx
