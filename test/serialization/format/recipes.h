#pragma once

#include "graph/entry_graph.h"

namespace kvant::core::testing {

// A model to be frozen, and the inputs of each run.
struct Recipe {
  std::string name;
  Graph graph;
  std::vector<std::vector<Tensor>> runs;
  EntryGraphs entries;  // in place of `graph`, if there are any; the runs are of the first
};

std::vector<Recipe> recipes();

Recipe language();
Recipe signals();
Recipe vision();

}  // namespace kvant::core::testing
