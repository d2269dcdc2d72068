#include "graph/partial_shapes.h"

#include <algorithm>

#include "base/limits.h"
#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

bool could_list_sizes(const Operand& operand) {
  return (operand.dtype == DType::int32 || operand.dtype == DType::int64) && !operand.quant &&
         operand.shape.is_known() && operand.count() <= std::int64_t{2} * max_rank;
}

// How many leading inputs the layer only moves elements of.
std::size_t moved_inputs(const Node& node) {
  if (node.layer.role() == Role::copies_all) return node.inputs.size();
  const Traits traits = node.layer.traits();
  return traits.picks || traits.looks_up || node.layer.as<Cast>() != nullptr ? 1 : 0;
}

void forget(Value& value) {
  if (!value.has_shape) value.shape = {};
  value.has_partial_shape = false;
}

}  // namespace

PartialShapes::PartialShapes(Graph& graph) : graph_(graph) {
  for (const Port& port : graph.inputs) {
    Value& input = graph[port.value];
    if (!input.has_partial_shape) continue;
    Ints dims = input.shape.dims();
    for (std::int64_t& size : dims) size = is_known(size) ? size : --last_symbol_;
    input.shape = Shape::partial(std::move(dims));
  }
}

void PartialShapes::name_unknown_sizes(Value& value) {
  if (value.shape.is_known()) return;
  Ints dims = value.shape.dims();
  for (std::int64_t& size : dims) size = size == unknown_size ? --last_symbol_ : size;
  value.shape = Shape::partial(std::move(dims));
}

void PartialShapes::visit(Node& node) {
  for (const ValueId id : node.outputs) {
    graph_[id].has_shape = false;
    forget(graph_[id]);
  }
  if (!node.layer.infers_partly()) return;
  try {
    infer(node);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the outputs then have no ranks.
  }
}

void PartialShapes::infer(Node& node) {
  Operands operands = graph_.operands(node);
  std::vector<std::optional<Ints>> lists(node.inputs.size());
  operands.partial_values = &lists;
  bool is_assumed = false;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (const auto found = lists_.find(id); found != lists_.end()) lists[i] = found->second;
    if (id == no_value || graph_[id].has_rank()) continue;
    const std::optional<int> rank = node.layer.traits().assumed_rank;
    if (i > 0 || !rank) return;
    operands.inputs[0]->shape = Shape::partial(Ints(*rank, unknown_size));
    is_assumed = true;
  }
  const Layer resolved = node.layer.resolve(operands);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    Value& output = graph_[node.outputs[i]];
    output.shape = operands.output(i).shape;
    output.has_partial_shape = true;
    name_unknown_sizes(output);
  }
  if (is_assumed) return;
  node.layer = resolved;
  node.inputs.resize(operands.inputs.size(), no_value);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (!operands.has_input(i)) node.inputs[i] = no_value;
  }
  if (std::ranges::all_of(operands.outputs, could_list_sizes)) follow_sizes(node, operands);
}

// Symbols are numbers, so the layer's own computation moves them.
void PartialShapes::follow_sizes(Node& node, Operands& operands) {
  const std::size_t moved = moved_inputs(node);
  for (std::size_t i = 0; i < node.inputs.size() && node.layer.role() != Role::measures; ++i) {
    if (!operands.has_input(i)) continue;
    Operand& input = *operands.inputs[i];
    if (i >= moved && input.constant) continue;
    if (i >= moved || !could_list_sizes(input)) return;
    Ints sizes(input.count(), unknown_size);
    if (const auto found = lists_.find(node.inputs[i]); found != lists_.end())
      sizes = found->second;
    if (input.constant) sizes = input.constant->to_ints();
    const auto is_ambiguous = [](std::int64_t size) { return !is_known(size); };
    if (input.constant && std::ranges::any_of(sizes, is_ambiguous)) return;
    input.constant = Tensor::of_ints(input.dtype, input.shape, sizes);
  }
  const std::vector<Tensor> results = evaluate(node.layer, operands);
  bool is_constant = true;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Ints& sizes = lists_[node.outputs[i]] = results[i].to_ints();
    is_constant = is_constant && std::ranges::all_of(sizes, is_known);
  }
  if (!is_constant) return;
  for (std::size_t i = 0; i < results.size(); ++i) {
    graph_[node.outputs[i]].constant = results[i];
    graph_.set_shape(node.outputs[i], results[i].shape());
  }
  node.outputs.clear();
}

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting.
void forget_partial_shapes(Graph& graph) {
  for (Value& value : graph.values) forget(value);
  for (Node& node : graph.nodes) {
    node.fitted_to.clear();
    for (auto& body : node.bodies) {
      if (!body) continue;
      const auto copy = std::make_shared<Graph>(*body);
      forget_partial_shapes(*copy);
      body = copy;
    }
  }
}

}  // namespace kvant::core
