#pragma once

#include "graph/graph.h"

namespace kvant::core::testing {

// A model to be frozen, and the inputs of each run.
struct Recipe {
  std::string name;
  Graph graph;
  std::vector<std::vector<Tensor>> runs;
};

std::vector<Recipe> recipes();

}  // namespace kvant::core::testing
