#pragma once

#include "graph/graph.h"

namespace kvant::core {

enum class Folding : std::uint8_t {
  // Leaves the dequantizing of constants in place, so that a later pass can still find the codes.
  keep_codes,
  all,
};

struct Inference {
  Folding folding = Folding::all;
  // Whether values that get no shape get a partial one.
  bool is_partial = false;
  // After a pass: only nodes that lack shapes or read only constants.
  bool only_added = false;
  // Takes each layer with a `counted_axis` to fill it, which gives the largest shapes after it.
  bool assumes_full = false;
  // Called on the body of a loop or branch whose inputs have what is known of their shapes. By
  // default it is `infer_shapes`.
  void (*prepare_body)(Graph&) = nullptr;
};

// Eliminates dead code and, wherever the inputs' shapes are known, resolves each layer, computes
// constants and shape arithmetic, and keeps only the branches that constants choose. Errors name
// the node.
void infer_shapes(Graph& graph, Inference inference = {});

// Resolves one node whose inputs have shapes, and gives its outputs theirs. Returns its operands.
Operands infer_shapes(Graph& graph, Node& node);

// The same, but a node whose shapes depend on the data is left as it is, and gives nothing.
std::optional<Operands> infer_or_defer(Graph& graph, Node& node);

}  // namespace kvant::core
