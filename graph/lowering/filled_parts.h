#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Only the first `count` places along `axis` hold anything; the shape gives the capacity.
struct FilledPart {
  int axis = 0;
  ValueId count = no_value;   // an int64 scalar
  bool holds_places = false;  // unchanged indexes from a selection, so none is negative
};

// A constant that was computed from a capacity. While the model runs, each element is really that
// plus its slope times (count - capacity).
struct SizeSlopes {
  ValueId count = no_value;
  std::int64_t capacity = 0;
  Tensor slopes;  // with the constant's type and shape
};

// A node whose inputs are only partly filled, or are sizes of such values.
struct FilledUse {
  Node unresolved;
  Operands operands;                             // of the node once it is resolved at full capacity
  std::vector<std::optional<FilledPart>> parts;  // by input
  std::vector<std::optional<SizeSlopes>> slopes;  // by input, for those that became attributes
};

// Makes the resolved `node` give the right elements at full capacity, and returns which part of its
// outputs is filled: none if all. Fails as unsupported where no rule says so.
std::optional<FilledPart> follow_filled_part(Graph& graph, Node& node, const FilledUse& use);

}  // namespace kvant::core
