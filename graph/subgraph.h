#pragma once

#include "graph/graph.h"

namespace kvant::core {

struct ExtractedGraph {
  Graph graph;
  ValueIds captured;  // values of the outer graph, which are the inputs after the parameters
};

// Moves the nodes from `first_node` on into a graph of their own. It gets copies of the constants
// that they read. `parameters` have no producer.
ExtractedGraph extract_subgraph(Graph& graph, std::size_t first_node, const ValueIds& parameters,
                                const ValueIds& results);

// With those in the bodies of its loops.
std::int64_t layer_count(const Graph& graph);

// Fails unless `node` has a body if, and only if, it is a `Loop`, and the two fit.
void check_body(const Graph& graph, const Node& node);

}  // namespace kvant::core
