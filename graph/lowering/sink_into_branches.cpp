#include <map>

#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "graph/subgraph.h"
#include "layers/control/if.h"

namespace kvant::core {
namespace {

// Who needs a value: nobody, one body of one `If`, or others too.
using Need = std::int64_t;
constexpr Need unneeded = -1;
constexpr Need needed_outside = -2;

Need need_of_body(std::size_t node, std::size_t body) { return static_cast<Need>(2 * node + body); }
Need joined(Need a, Need b) {
  return a == unneeded ? b : b == unneeded || a == b ? a : needed_outside;
}

// The nodes that only one body needs, by that body.
std::map<Need, std::vector<const Node*>> find_sinking_nodes(const Graph& graph) {
  std::vector<Need> needs(graph.values.size(), unneeded);
  Graph::for_each_result(graph, [&](ValueId id) { needs[id] = needed_outside; });
  std::map<Need, std::vector<const Node*>> sinking;
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    // Bodies stay where they are, so that they nest no deeper than the file's.
    Need need = node.bodies.empty() ? unneeded : needed_outside;
    for (const ValueId id : node.outputs) need = joined(need, needs[id]);
    if (need >= 0) sinking[need].push_back(&node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (i > 0 && node.layer.as<If>() != nullptr)
        need = need_of_body(index, i < first_body_input(node, 1) ? 0 : 1);
      if (node.inputs[i] != no_value) needs[node.inputs[i]] = joined(needs[node.inputs[i]], need);
    }
  }
  return sinking;
}

}  // namespace

bool sink_into_branches(Graph& graph) {
  auto sinking = find_sinking_nodes(graph);
  for (auto& [need, nodes] : sinking) {
    Node& node = graph.nodes[need / 2];
    const auto body = static_cast<std::size_t>(need % 2);
    const std::size_t first_own = graph.nodes.size();
    const ValueIds results = append_body(graph, node, body);
    std::ranges::reverse(nodes);
    for (std::size_t i = first_own; i < graph.nodes.size(); ++i) nodes.push_back(&graph.nodes[i]);
    const ExtractedGraph larger = copy_subgraph(graph, nodes, {}, results);
    graph.nodes.truncate(first_own);
    const auto first =
        node.inputs.begin() + static_cast<std::ptrdiff_t>(first_body_input(node, body));
    node.inputs.insert(node.inputs.erase(first, first + std::ssize(node.bodies[body]->inputs)),
                       larger.captured.begin(), larger.captured.end());
    node.bodies[body] = larger.graph;
    node.fitted_to.clear();
  }
  return !sinking.empty();
}

}  // namespace kvant::core
