#pragma once

#include <map>

#include "graph/graph.h"

namespace kvant::core {

// Infers what can be known of the shapes that a resize or a run decides: ranks, the sizes that the
// file fixes, and which of the others are the same. It also follows lists of such sizes through the
// layers that only move them, since exporters compute most shapes from other shapes.
class PartialShapes {
 public:
  // Gives each unknown size of the inputs a symbol of its own. Sizes with one name in the file need
  // not be equal: no runtime checks that, and exporters rely on it.
  explicit PartialShapes(Graph& graph);

  // In running order, for a node that cannot be resolved in full. It never blames the node, which
  // is checked once its sizes are known. A list whose sizes are all known becomes a constant.
  void visit(Node& node);
  void name_unknown_sizes(Value& value);

 private:
  void infer(Node& node);
  void follow_sizes(Node& node, Operands& operands);

  Graph& graph_;
  std::int64_t last_symbol_ = unknown_size;
  std::map<ValueId, Ints> lists_;  // the elements of lists of sizes
};

// With those in its bodies.
void forget_partial_shapes(Graph& graph);

}  // namespace kvant::core
