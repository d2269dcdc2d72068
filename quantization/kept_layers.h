#pragma once

#include "graph/graph.h"

// The layers that the user keeps in float by name.
namespace kvant::core {

using Patterns = std::vector<std::string>;

// What reports call it: its own name, or else that of its output.
const std::string& layer_name(const Graph& graph, const Node& node);
// Fails for a pattern that names no layer.
void check_patterns(const Graph& whole, const Patterns& keep_float);
// By node: whether it works on the inputs' contents, and is not kept. `varies` is from
// `find_varying_values`.
std::vector<bool> find_eligible_nodes(const Graph& graph, const std::vector<bool>& varies,
                                      const Patterns& keep_float);

}  // namespace kvant::core
