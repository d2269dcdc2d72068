#pragma once

#include <optional>

#include "base/error.h"
#include "graph/graph.h"

namespace kvant::core {

inline constexpr std::size_t max_entries = 256;  // stated in docs/limits.md

// One of the ways to call a model, such as a TFLite signature.
struct EntryGraph {
  std::string name;  // empty if the file gives none
  Graph graph;
  // Why it cannot run. Its graph is then empty.
  std::optional<Error> refusal;
};

// Never empty. The first is the default, and its graph holds the model's metadata.
using EntryGraphs = std::vector<EntryGraph>;

inline EntryGraphs only_entry(Graph graph) {
  EntryGraphs entries(1);
  entries[0].graph = std::move(graph);
  return entries;
}

inline void check_entry_count(std::size_t count) {
  if (count > max_entries)
    fail(Fault::limit, "it has ", count, " entries; the limit is ", max_entries);
}

}  // namespace kvant::core
