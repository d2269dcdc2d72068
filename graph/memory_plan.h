#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Where each value lies in one arena. Values whose lives overlap never share bytes, except that a
// view shares its input's. Inputs, states and results each keep a place of their own throughout.
// But where layers that `updates_in_place` lead from a state to its next value, and nothing reads
// what they write over, all lie in one place. Those layers keep their scratch memory to the end.
struct MemoryPlan {
  ValueIds owner;       // by value: the value whose bytes it uses, itself unless it is a view
  Ints offset;          // by owner; constants have none
  Ints scratch_offset;  // by node
  std::int64_t bytes = 0;
  // By output of the graph: the input that it updates so, and may be bound to the memory of; or
  // `no_value`.
  ValueIds updated_inputs;
  // Where such pairs are large, as key-value caches are, they lie last, from here on. Apps bind
  // their own memory for them, so these pages should be left untouched. Otherwise it is `bytes`.
  std::int64_t caches_offset = 0;
  // A state's current value, and an owner that lies in its place.
  std::vector<std::pair<ValueId, ValueId>> state_updates;
};

// Adds copies until each result is a value of its own that a node writes.
void separate_results(Graph& graph);

// By value: the value whose bytes it uses. A view that would join two values with places of their
// own gets its own bytes, and must be run as a copy.
ValueIds find_owners(const Graph& graph);

// For a graph with shapes, no dead code and separate results.
MemoryPlan plan_memory(const Graph& graph, const Ints& scratch_bytes_by_node);

}  // namespace kvant::core
