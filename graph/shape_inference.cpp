#include "graph/shape_inference.h"

#include <algorithm>

#include "base/limits.h"
#include "base/memory_budget.h"
#include "graph/use_def.h"
#include "graph/work.h"
#include "layers/control/filled.h"
#include "layers/control/merge.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"

namespace kvant::core {
namespace {

class ShapeInferrer {
 public:
  ShapeInferrer(Graph& graph, Folding folding)
      : graph_(graph), folding_(folding), allowance_(graph) {}

  void visit(Node& node) {
    try {
      if (!resolve_guards(node)) return remove(node, "its branch is never taken");
      if (node.layer.as<Merge>() != nullptr) resolve_merge(node);
      for (const ValueId id : node.inputs) {
        if (const std::string* cause = failure_of(id)) throw Error(Fault::invalid_argument, *cause);
      }
      if (node.layer.as<Filled>() != nullptr) return;
      if (all_inputs(node, [](const Value& value) { return value.has_shape; })) {
        within(
            [&] {
              if (const auto operands = infer_or_defer(graph_, node)) fold(node, *operands);
            },
            node);
      }
    } catch (const Error& error) {
      // Lack of memory says nothing about the branch.
      if (node.guards.empty() || (error.fault() == Fault::limit && BudgetScope::current())) throw;
      remove(node, error.what());
    }
  }

  // Whether visiting a node that was resolved before could find anything new.
  bool is_stale(const Node& node) const {
    return !failures_.empty() || !graph_.has_shapes(node) ||
           all_inputs(node, [](const Value& value) { return value.constant.has_value(); });
  }

 private:
  template <class Test>
  bool all_inputs(const Node& node, const Test& test) const {
    return std::all_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId id) { return id == no_value || test(graph_[id]); });
  }

  const std::string* failure_of(ValueId id) const {
    const auto found = failures_.find(id);
    return found == failures_.end() ? nullptr : &found->second;
  }

  void remove(Node& node, const std::string& cause) {
    for (const ValueId id : node.outputs) failures_[id] = cause.substr(0, max_name_bytes);
    node.outputs.clear();
  }

  std::optional<bool> known_truth(ValueId id) const {
    const Value& value = graph_[id];
    require(value.dtype == DType::boolean && (!value.has_shape || value.count() == 1),
            "a branch's condition is ", value, "; expected one bool");
    return value.constant ? std::optional(*value.constant->data<std::uint8_t>() != 0)
                          : std::nullopt;
  }

  // Returns whether the node can run at all.
  bool resolve_guards(Node& node) const {
    for (const ValueId id : node.guards) {
      if (failure_of(id) != nullptr || known_truth(id) == false) return false;
    }
    std::erase_if(node.guards, [&](ValueId id) { return known_truth(id) == true; });
    return true;
  }

  void resolve_merge(Node& node) const {
    node.inputs.resize(std::max<std::size_t>(node.inputs.size(), 3), no_value);
    if (node.inputs[0] == no_value || failure_of(node.inputs[0]) != nullptr) return;
    if (const auto truth = known_truth(node.inputs[0])) {
      const ValueId taken = node.inputs[*truth ? 1 : 2];
      require(taken != no_value, printable(node.layer.as<Merge>()->failure));
      node.inputs = {taken};
      node.layer = Convert{};
      return;
    }
    // If both failed, the second stays and fails this node too.
    for (std::size_t branch = 1; branch <= 2; ++branch) {
      const std::string* cause = failure_of(node.inputs[branch]);
      if (cause != nullptr && node.inputs[3 - branch] != no_value) {
        node.layer = Merge{*cause};
        node.inputs[branch] = no_value;
      }
    }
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
    if (folding_ == Folding::keep_codes && dequantizes) return;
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
  Folding folding_;
  FoldingAllowance allowance_;
  std::map<ValueId, std::string> failures_;  // values of branches that cannot run
};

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

void infer_shapes(Graph& graph, Folding folding) {
  eliminate_dead_code(graph);
  ShapeInferrer inferrer(graph, folding);
  for (Node& node : graph.nodes) inferrer.visit(node);
  eliminate_dead_code(graph);
}

void infer_added_shapes(Graph& graph) {
  eliminate_dead_code(graph);
  ShapeInferrer inferrer(graph, Folding::keep_codes);
  bool removed = false;
  for (Node& node : graph.nodes) {
    if (inferrer.is_stale(node)) inferrer.visit(node);
    removed = removed || node.outputs.empty();
  }
  if (removed) eliminate_dead_code(graph);
}

}  // namespace kvant::core
