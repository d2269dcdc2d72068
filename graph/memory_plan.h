#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Where each value lies in one arena. Values whose lives overlap never share bytes, except that a
// view shares its input's. Inputs, states and results each keep a place of their own throughout.
struct MemoryPlan {
  ValueIds owner;       // by value: the value whose bytes it uses, itself unless it is a view
  Ints offset;          // by owner; constants have none
  Ints scratch_offset;  // by node
  std::int64_t bytes = 0;
};

// Adds copies until each result is a value of its own that a node writes.
void separate_results(Graph& graph);

// By value: the value whose bytes it uses. A view that would join two values with places of their
// own gets its own bytes, and must be run as a copy.
ValueIds find_owners(const Graph& graph);

// For a graph with shapes, no dead code and separate results.
MemoryPlan plan_memory(const Graph& graph, const Ints& scratch_bytes_by_node);

}  // namespace kvant::core
