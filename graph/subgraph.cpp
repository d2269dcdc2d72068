#include "graph/subgraph.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "graph/use_def.h"
#include "layers/control/if.h"
#include "layers/control/loop.h"
#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

void check_loop(const Graph& graph, const Node& node, const Loop& loop) {
  require(node.bodies.size() == 1 && node.bodies[0], "it must have one body");
  const Graph& body = *node.bodies[0];
  require(loop.carried >= 0 && loop.carried <= std::ssize(node.outputs) &&
              node.inputs.size() >= Loop::first_carried + loop.carried &&
              body.inputs.size() == node.inputs.size() &&
              body.outputs.size() == node.outputs.size() + 1,
          "it has ", node.inputs.size(), " inputs and ", node.outputs.size(),
          " outputs, and carries ", loop.carried, "; that does not fit its body's ",
          body.inputs.size(), " and ", body.outputs.size());
  const auto expect = [](DType dtype, DType wanted, std::string_view what) {
    require(dtype == wanted && !is_4_bit(dtype), what, " is ", dtype, "; expected ", wanted,
            ", of 8 bits or more");
  };
  expect(body[body.inputs[0].value].dtype, DType::int64, "its count of rounds");
  expect(body[body.inputs[1].value].dtype, DType::boolean, "its condition");
  expect(body[body.outputs[0].value].dtype, DType::boolean, "its body's condition");
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != no_value)
      expect(graph[node.inputs[i]].dtype, body[body.inputs[i].value].dtype, text("input ", i));
  }
  for (std::int64_t i = 0; i < std::ssize(node.outputs); ++i) {
    const DType dtype = graph[node.outputs[i]].dtype;
    expect(body[body.outputs[i + 1].value].dtype, dtype, text("its body's output ", i + 1));
    if (i < loop.carried)
      expect(graph[node.inputs[Loop::first_carried + i]].dtype, dtype, text("carried value ", i));
  }
}

void check_branches(const Graph& graph, const Node& node) {
  require(node.bodies.size() == 2 && (node.bodies[0] || node.bodies[1]), "it must have two bodies");
  require(node.inputs.size() == first_body_input(node, 2), "it has ", node.inputs.size(),
          " inputs; its bodies need ", first_body_input(node, 2));
  require(node.inputs[0] != no_value && graph[node.inputs[0]].dtype == DType::boolean,
          "its condition must be a bool");
  for (const auto& body : node.bodies) {
    if (!body) continue;
    require(body->outputs.size() == node.outputs.size(), "it has ", node.outputs.size(),
            " outputs, and a body has ", body->outputs.size());
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const Value& given = (*body)[body->outputs[i].value];
      if (given.same_encoding(graph[node.outputs[i]])) continue;
      fail(Fault::unsupported, "a branch gives ", given.dtype, " as output ", i,
           "; expected the output's type and scale");
    }
  }
}

void check_body_inputs(const Graph& graph, const Node& node, std::size_t index) {
  const Graph& body = *node.bodies[index];
  require(body.states.empty(), "its body has state");
  const std::size_t own = node.layer.as<Loop>() != nullptr ? Loop::first_carried : 0;
  for (std::size_t i = own; i < body.inputs.size(); ++i) {
    const std::size_t place = first_body_input(node, index) + i;
    const ValueId id = node.inputs[place];
    require(id != no_value && graph[id].same_encoding(body[body.inputs[i].value]), "input ", place,
            " is missing, or not of the type and scale that its body takes");
  }
}

void check_bodies_of(const Graph& graph, const Node& node) {
  if (const auto* loop = node.layer.as<Loop>()) {
    check_loop(graph, node, *loop);
  } else if (node.layer.as<If>() != nullptr) {
    check_branches(graph, node);
  } else {
    require(node.bodies.empty(), "it cannot have a body");
  }
  for (std::size_t i = 0; i < node.bodies.size(); ++i) {
    if (node.bodies[i]) check_body_inputs(graph, node, i);
  }
}

}  // namespace

ExtractedGraph copy_subgraph(const Graph& graph, std::span<const Node* const> nodes,
                             const ValueIds& parameters, const ValueIds& results) {
  ExtractedGraph copy{std::make_shared<Graph>()};
  Graph& body = *copy.graph;
  std::unordered_map<ValueId, ValueId> inner;
  const auto add_input = [&](ValueId id) {
    return inner[id] =
               body.add_input(graph[id].name, graph[id].dtype, {dynamic_size}, graph[id].quant);
  };
  const auto read = [&](ValueId id) {
    if (id == no_value) return id;
    if (const auto found = inner.find(id); found != inner.end()) return found->second;
    if (graph[id].constant)
      return inner[id] = body.add_constant(graph.constant(id), graph[id].name);
    copy.captured.push_back(id);
    return add_input(id);
  };
  for (const ValueId id : parameters) add_input(id);
  for (const Node* node : nodes) {
    for (ValueId& id : body.nodes.push_back(*node).outputs) {
      const ValueId own = body.add_value(graph[id].dtype, graph[id].quant, graph[id].name);
      inner[std::exchange(id, own)] = own;
    }
  }
  for (Node& node : body.nodes) {
    for (ValueId& id : node.inputs) id = read(id);
  }
  for (const ValueId id : results) body.add_output(graph[id].name, read(id));
  eliminate_dead_code(body);
  return copy;
}

ExtractedGraph extract_subgraph(Graph& graph, std::size_t first_node, const ValueIds& parameters,
                                const ValueIds& results) {
  std::vector<const Node*> nodes;
  for (std::size_t i = first_node; i < graph.nodes.size(); ++i) {
    if (!graph.nodes[i].outputs.empty()) nodes.push_back(&graph.nodes[i]);
  }
  ExtractedGraph extracted = copy_subgraph(graph, nodes, parameters, results);
  for (std::size_t i = first_node; i < graph.nodes.size(); ++i) graph.nodes[i].outputs.clear();
  return extracted;
}

void set_branches(Node& node, const ExtractedGraph& if_true, const ExtractedGraph& if_false) {
  for (const ExtractedGraph* branch : {&if_true, &if_false}) {
    node.inputs.insert(node.inputs.end(), branch->captured.begin(), branch->captured.end());
    node.bodies.push_back(branch->graph);
  }
}

std::size_t first_body_input(const Node& node, std::size_t body) {
  std::size_t first = node.layer.as<If>() != nullptr ? 1 : 0;
  for (std::size_t i = 0; i < body; ++i)
    first += node.bodies[i] ? node.bodies[i]->inputs.size() : 0;
  return first;
}

ValueIds append_body(Graph& graph, const Node& node, std::size_t body) {
  const Graph& inner = *node.bodies[body];
  ValueIds outer(inner.values.size(), no_value);
  for (std::size_t i = 0; i < inner.inputs.size(); ++i)
    outer[inner.inputs[i].value] = node.inputs[first_body_input(node, body) + i];
  const auto adopt = [&](ValueId& id) {
    if (id == no_value) return;
    const Value& value = inner[id];
    if (outer[id] == no_value) {
      outer[id] = value.constant ? graph.add_constant(inner.constant(id), value.name)
                                 : graph.add_value(value.dtype, value.quant, value.name);
    }
    id = outer[id];
  };
  for (const Node& source : inner.nodes) {
    Node& copy = graph.add_node(source.layer, source.inputs, source.outputs, source.name);
    copy.bodies = source.bodies;
    std::ranges::for_each(copy.inputs, adopt);
    std::ranges::for_each(copy.outputs, adopt);
  }
  ValueIds results;
  for (const Port& port : inner.outputs) adopt(results.emplace_back(port.value));
  return results;
}

void inline_body(Graph& graph, Node& node, std::size_t body) {
  const ValueIds results = append_body(graph, node, body);
  const ValueIds outputs = std::exchange(node.outputs, {});
  for (std::size_t i = 0; i < outputs.size(); ++i)
    graph.add_node(Convert{}, {results[i]}, {outputs[i]}, node.name);
}

// NOLINTBEGIN(misc-no-recursion): the readers bound the nesting.
void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const auto& body : node.bodies) {
      if (body && !node.outputs.empty()) for_each_graph(*body, visit);
    }
  }
}
// NOLINTEND(misc-no-recursion)

std::int64_t layer_count(const Graph& graph) {
  std::int64_t count = 0;
  for_each_graph(graph, [&](const Graph& one) { count += std::ssize(one.nodes); });
  return count;
}

void check_bodies(const Graph& graph) {
  for_each_graph(graph, [](const Graph& one) {
    for (const Node& node : one.nodes) {
      if (!node.outputs.empty()) within([&] { check_bodies_of(one, node); }, node);
    }
  });
}

}  // namespace kvant::core
