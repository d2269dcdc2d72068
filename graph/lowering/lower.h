#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Runs the passes that define a model's bits, for every backend. They run once, at load, and see
// only ranks and the sizes that the file fixes. A lowered graph lowers to itself.
void lower(Graph& graph);

// For a lowered graph whose dynamic inputs have been given shapes: infers the others, and leaves
// out the work that these make needless. It changes no result.
void specialize(Graph& graph);

}  // namespace kvant::core
