#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Runs the passes that define a model's bits, for every backend. They run at load, and again once
// dynamic shapes are known; so each skips what it cannot decide yet, and is safe to repeat.
void lower(Graph& graph);

// The same for the bodies of its loops, which is done once, before any shape is known.
void lower_bodies(Graph& graph);

}  // namespace kvant::core
