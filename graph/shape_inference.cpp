#include "graph/shape_inference.h"

#include <algorithm>

#include "graph/body_shapes.h"
#include "graph/partial_shapes.h"
#include "graph/subgraph.h"
#include "graph/use_def.h"
#include "graph/work.h"
#include "layers/control/if.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"

namespace kvant::core {
namespace {

// NOLINTBEGIN(misc-no-recursion): the readers bound the nesting of bodies.
class ShapeInferrer {
 public:
  ShapeInferrer(Graph& graph, const Inference& inference)
      : graph_(graph), inference_(inference), allowance_(graph) {
    if (inference.is_partial) partial_.emplace(graph);
  }

  void visit_from(std::size_t first) {
    for (std::size_t i = first, end = graph_.nodes.size(); i < end; ++i) {
      Node& node = graph_.nodes[i];
      if (!inference_.only_added || is_stale(node)) within([&] { visit(node); }, node);
    }
  }

 private:
  template <class Test>
  bool all_inputs(const Node& node, const Test& test) const {
    return std::all_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId id) { return id == no_value || test(graph_[id]); });
  }

  // Whether visiting a node that was resolved before could find anything new.
  bool is_stale(const Node& node) const {
    return !graph_.has_shapes(node) || !node.bodies.empty() ||
           all_inputs(node, [](const Value& value) { return value.constant.has_value(); });
  }

  void visit(Node& node) {
    if (!node.bodies.empty()) return visit_control(node);
    std::optional<Operands> operands;
    if (all_inputs(node, [](const Value& value) { return value.has_shape; }))
      operands = infer_or_defer(graph_, node);
    if (operands) {
      fold(node, *operands);
      if (inference_.assumes_full && !node.outputs.empty()) assume_full(node);
    } else if (partial_) {
      partial_->visit(node);
    } else {
      for (const ValueId id : node.outputs) graph_[id].has_shape = false;
    }
  }

  void visit_control(Node& node) {
    if (const auto* branching = node.layer.as<If>()) {
      const Value& condition = graph_[node.inputs[0]];
      require(!condition.has_shape || condition.count() == 1, "its condition is ", condition,
              "; expected one bool");
      if (condition.constant) {
        const std::size_t chosen = *condition.constant->data<std::uint8_t>() != 0 ? 0 : 1;
        require(node.bodies[chosen] != nullptr, printable(branching->failure));
        const std::size_t first = graph_.nodes.size();
        inline_body(graph_, node, chosen);
        visit_from(first);
        return;
      }
    }
    capture_constants(graph_, node, [&](ValueId id) {
      const auto found = codes_behind_.find(id);
      return found != codes_behind_.end() ? found->second : no_value;
    });
    fit_bodies(graph_, node, inference_);
    for (const ValueId id : node.outputs) {
      if (partial_) partial_->name_unknown_sizes(graph_[id]);
    }
  }

  void assume_full(Node& node) {
    const std::optional<int> axis = node.layer.traits().counted_axis;
    if (!axis) return;
    Value& count = graph_[node.outputs[1]];
    count.constant = Tensor::of_ints(count.dtype, {}, {graph_[node.outputs[0]].shape[*axis]});
    node.outputs[1] = graph_.add_value(count.dtype);
  }

  void fold(Node& node, const Operands& operands) {
    const Role role = node.layer.role();
    if (role != Role::measures &&
        !all_inputs(node, [](const Value& value) { return value.constant.has_value(); })) {
      return;
    }
    const bool converts = node.layer.as<Convert>() != nullptr;
    const bool dequantizes = node.layer.as<DequantizeLinear>() != nullptr ||
                             (converts && operands.input(0).quant && !operands.output().quant);
    if (inference_.folding == Folding::keep_codes && dequantizes) {
      if (converts) codes_behind_[node.outputs[0]] = node.inputs[0];
      return;
    }
    const bool same_bytes =
        role == Role::view || (converts && operands.input(0).same_encoding(operands.output()));
    if (!same_bytes && !allowance_.affords(node.layer, operands)) return;
    const std::vector<Tensor> results =
        same_bytes
            ? std::vector{graph_.constant(node.inputs[0]).codes().reshaped(operands.output().shape)}
            : evaluate(node.layer, operands);
    for (std::size_t i = 0; i < results.size(); ++i) graph_[node.outputs[i]].constant = results[i];
    node.outputs.clear();
  }

  Graph& graph_;
  const Inference& inference_;
  FoldingAllowance allowance_;
  std::optional<PartialShapes> partial_;
  std::map<ValueId, ValueId> codes_behind_;  // of dequantized constants
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Operands infer_shapes(Graph& graph, Node& node) {
  Operands operands = graph.operands(node);
  node.layer = node.layer.resolve(operands);
  node.inputs.resize(operands.inputs.size(), no_value);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!operands.has_input(i)) node.inputs[i] = no_value;
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    graph[node.outputs[i]].shape = operands.output(i).shape;
    graph[node.outputs[i]].has_shape = true;
  }
  return operands;
}

std::optional<Operands> infer_or_defer(Graph& graph, Node& node) {
  try {
    return infer_shapes(graph, node);
  } catch (const NeedsValue&) {
    return std::nullopt;
  }
}

void infer_shapes(Graph& graph, Inference inference) {
  if (inference.prepare_body == nullptr)
    inference.prepare_body = [](Graph& body) { infer_shapes(body); };
  eliminate_dead_code(graph);
  ShapeInferrer(graph, inference).visit_from(0);
  eliminate_dead_code(graph);
}

}  // namespace kvant::core
