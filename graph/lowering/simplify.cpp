#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/shape/reshape.h"

namespace kvant::core {
namespace {

bool clamps_nothing(const UnaryFunction& function, const TensorType& codes) {
  if (function.op != UnaryOp::clamp || !codes.has_faithful_codes()) return false;
  return codes.quantizer()(function.alpha) == lowest_code(codes.dtype) &&
         codes.quantizer()(function.beta) == highest_code(codes.dtype);
}

bool does_nothing(const Graph& graph, const Node& node) {
  const Value& input = graph[node.inputs[0]];
  const Value& output = graph[node.outputs[0]];
  const Layer& layer = node.layer;
  if (!input.same_encoding(output)) return false;
  if (layer.as<Convert>() != nullptr || layer.as<Cast>() != nullptr) return true;
  if (const auto* unary = layer.as<Unary>()) return clamps_nothing(unary->function, input);
  return layer.traits().is_idle_at_same_shape && graph.has_ranks(node) &&
         input.shape == output.shape;
}

// What a binary layer does with the constant `operand` as input `index`.
std::optional<UnaryFunction> as_unary(BinaryOp op, std::size_t index, float operand) {
  if (is_nan(operand)) return std::nullopt;
  if (op == BinaryOp::maximum) return UnaryFunction{UnaryOp::clamp, operand, infinity};
  if (op == BinaryOp::minimum) return UnaryFunction{UnaryOp::clamp, -infinity, operand};
  if (index == 0) return std::nullopt;
  if (op == BinaryOp::prelu) return UnaryFunction{UnaryOp::leaky_relu, operand};
  if (op == BinaryOp::power && operand == 2) return UnaryFunction{UnaryOp::square};
  if (op == BinaryOp::power && operand == 0.5F) return UnaryFunction{UnaryOp::sqrt};
  return std::nullopt;
}

bool turn_into_unary(const Graph& graph, Node& node) {
  const auto* binary = layer_of<Binary>(&node, 2);
  if (binary == nullptr || !binary->clamp.is_open()) return false;
  for (std::size_t i = 0; i < 2; ++i) {
    const ValueId x = node.inputs[1 - i];
    const auto operand = scalar_beside(graph, node.inputs[i], x);
    const auto function = operand ? as_unary(binary->op, i, *operand) : std::nullopt;
    if (!function || !graph[x].is_real()) continue;
    node.layer = Unary{*function};
    node.inputs = {x};
    return true;
  }
  return false;
}

}  // namespace

bool drop_idle_layers(Graph& graph) {
  Sweep sweep(graph);
  ValueFacts<ValueId> before_reshape;
  return sweep.run([&](Node& node) {
    if (!has_operands(node, 1)) return;
    if (node.layer.as<Reshape>() != nullptr && graph.has_ranks(node)) {
      const ValueId* earlier = before_reshape.find(node.inputs[0]);
      if (const auto direct = earlier != nullptr ? reshape_between(graph[*earlier].shape,
                                                                   graph[node.outputs[0]].shape)
                                                 : std::nullopt) {
        node.layer = *direct;
        node.inputs[0] = *earlier;
        sweep.note_change();
      }
      before_reshape.set(node.outputs[0], node.inputs[0]);
    }
    if (does_nothing(graph, node)) sweep.replace(node, node.inputs[0]);
  });
}

bool simplify(Graph& graph) {
  bool changed = false;
  for (Node& node : graph.nodes) changed = turn_into_unary(graph, node) || changed;
  return drop_idle_layers(graph) || changed;
}

}  // namespace kvant::core
