#pragma once

#include <functional>
#include <span>

#include "graph/graph.h"

// The bodies of loops and branches.
namespace kvant::core {

struct ExtractedGraph {
  std::shared_ptr<Graph> graph;
  ValueIds captured;  // values of the outer graph, which are the inputs after the parameters
};

// Copies these nodes into a graph of their own, with the constants that they read. `parameters`
// have no producer.
ExtractedGraph copy_subgraph(const Graph& graph, std::span<const Node* const> nodes,
                             const ValueIds& parameters, const ValueIds& results);
// The same for the nodes from `first_node` on, which leave `graph`.
ExtractedGraph extract_subgraph(Graph& graph, std::size_t first_node, const ValueIds& parameters,
                                const ValueIds& results);

// Gives an `If`, whose only input so far is its condition, its branches.
void set_branches(Node& node, const ExtractedGraph& if_true, const ExtractedGraph& if_false);
// Which of its node's inputs is the first of this body.
std::size_t first_body_input(const Node& node, std::size_t body);
// Adds the nodes of a body to the end of the graph, to read the node's inputs. Returns its results.
ValueIds append_body(Graph& graph, const Node& node, std::size_t body);
// Replaces an `If` with the nodes of one of its bodies, which go to the end of the graph.
void inline_body(Graph& graph, Node& node, std::size_t body);

// The graph, and all bodies within it.
void for_each_graph(const Graph& graph, const std::function<void(const Graph&)>& visit);
std::int64_t layer_count(const Graph& graph);  // with those of the bodies

// Fails unless each `Loop` and `If`, in bodies too, has bodies that fit it, and no other node has.
void check_bodies(const Graph& graph);

}  // namespace kvant::core
