#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Replaces each settled `Recurrent` layer by its products and steps, which backends can claim.
// Returns whether there was one; the graph must then be settled again.
bool unroll_recurrent(Graph& graph);

}  // namespace kvant::core
