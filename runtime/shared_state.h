#pragma once

#include <map>

#include "graph/graph.h"

namespace kvant::core {

// The state of runners that run different entries of one model. It lies outside their arenas, so
// each variable is in memory once, and outlives a resize.
class SharedState {
 public:
  // Makes room for the entry's states that have none yet, with their first values.
  void add(const Graph& graph, std::size_t entry);
  // Of `graph.states[index]`, once the entry is added.
  std::byte* memory(const Graph& graph, std::size_t entry, std::size_t index) const;
  void reset();

 private:
  // A variable's number; or -1, the entry and the state's index.
  using Key = std::tuple<std::int32_t, std::size_t, std::size_t>;
  struct Block {
    Tensor initial;
    Bytes present;
  };

  static Key key_of(const Graph& graph, std::size_t entry, std::size_t index);

  std::map<Key, Block> blocks_;
};

}  // namespace kvant::core
