#include "graph/subgraph.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "layers/control/loop.h"

namespace kvant::core {

ExtractedGraph extract_subgraph(Graph& graph, std::size_t first_node, const ValueIds& parameters,
                                const ValueIds& results) {
  ExtractedGraph sub;
  std::unordered_map<ValueId, ValueId> inner;
  const auto add_input = [&](ValueId id) {
    return inner[id] = sub.graph.add_input(graph[id].name, graph[id].dtype, {dynamic_size},
                                           graph[id].quant);
  };
  const auto read = [&](ValueId id) {
    if (id == no_value) return id;
    if (const auto found = inner.find(id); found != inner.end()) return found->second;
    if (graph[id].constant)
      return inner[id] = sub.graph.add_constant(graph.constant(id), graph[id].name);
    sub.captured.push_back(id);
    return add_input(id);
  };
  for (const ValueId id : parameters) add_input(id);
  for (std::size_t index = first_node; index < graph.nodes.size(); ++index) {
    Node& outer = graph.nodes[index];
    if (outer.outputs.empty()) continue;
    Node node = outer;
    outer.outputs.clear();
    for (ValueId& id : node.guards) id = read(id);
    for (ValueId& id : node.inputs) id = read(id);
    for (ValueId& id : node.outputs) {
      const ValueId own = sub.graph.add_value(graph[id].dtype, graph[id].quant, graph[id].name);
      inner[std::exchange(id, own)] = own;
    }
    sub.graph.nodes.push_back(std::move(node));
  }
  for (const ValueId id : results) sub.graph.add_output(graph[id].name, read(id));
  return sub;
}

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting.
std::int64_t layer_count(const Graph& graph) {
  std::int64_t count = 0;
  for (const Node& node : graph.nodes) count += 1 + (node.body ? layer_count(*node.body) : 0);
  return count;
}

void check_body(const Graph& graph, const Node& node) {
  const auto* loop = node.layer.as<Loop>();
  require((loop != nullptr) == (node.body != nullptr),
          "a loop must have a body, and no other layer may");
  if (loop == nullptr) return;
  const Graph& body = *node.body;
  require(loop->carried >= 0 && loop->carried <= std::ssize(node.outputs) &&
              node.inputs.size() >= Loop::first_carried + loop->carried &&
              body.inputs.size() == node.inputs.size() &&
              body.outputs.size() == node.outputs.size() + 1,
          "it has ", node.inputs.size(), " inputs and ", node.outputs.size(),
          " outputs, and carries ", loop->carried, "; that does not fit its body's ",
          body.inputs.size(), " and ", body.outputs.size());
  require(body.states.empty() && std::all_of(body.inputs.begin(), body.inputs.end(),
                                             [](const Port& port) { return port.is_dynamic(); }),
          "its body has state, or an input of a fixed shape");
  const auto expect = [](DType dtype, DType wanted, std::string_view what) {
    require(dtype == wanted && !is_4_bit(dtype), what, " is ", dtype, "; expected ", wanted,
            ", of 8 bits or more");
  };
  expect(body[body.inputs[0].value].dtype, DType::int64, "its count of rounds");
  expect(body[body.inputs[1].value].dtype, DType::boolean, "its condition");
  expect(body[body.outputs[0].value].dtype, DType::boolean, "its body's condition");
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    require(i < Loop::first_carried || node.inputs[i] != no_value, "input ", i, " is missing");
    if (node.inputs[i] != no_value)
      expect(graph[node.inputs[i]].dtype, body[body.inputs[i].value].dtype, text("input ", i));
  }
  for (std::int64_t i = 0; i < std::ssize(node.outputs); ++i) {
    const DType dtype = graph[node.outputs[i]].dtype;
    expect(body[body.outputs[i + 1].value].dtype, dtype, text("its body's output ", i + 1));
    if (i < loop->carried)
      expect(graph[node.inputs[Loop::first_carried + i]].dtype, dtype, text("carried value ", i));
  }
}

}  // namespace kvant::core
