#pragma once

#include "graph/graph.h"

namespace kvant::core {

enum class Folding : std::uint8_t {
  // Leaves the dequantizing of constants in place, so that a later pass can still find the codes.
  keep_codes,
  all,
};

// Eliminates dead code and, wherever the inputs' shapes are known, resolves each layer, computes
// constants and shape arithmetic, and drops branches that cannot be taken. Errors name the node.
void infer_shapes(Graph& graph, Folding folding = Folding::all);

// The same after a pass, keeping codes, but only for nodes that lack shapes or read only constants.
void infer_added_shapes(Graph& graph);

// Resolves one node whose inputs have shapes, and gives its outputs theirs. Returns its operands.
Operands infer_shapes(Graph& graph, Node& node);

// The same, but a node whose shapes depend on the data is left as it is, and gives nothing.
std::optional<Operands> infer_or_defer(Graph& graph, Node& node);

}  // namespace kvant::core
