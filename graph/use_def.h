#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Who writes and reads each value, as of when it was made. A pass rewrites nodes in place, appends
// new ones, and leaves dead ones for `eliminate_dead_code`; so it stays linear in the size of the
// graph.
class UseDef {
 public:
  explicit UseDef(Graph& graph);

  // Null for inputs, states, constants and values that are newer than this object.
  Node* producer(ValueId id) const { return knows(id) ? entries_[id].producer : nullptr; }
  // One entry for each use.
  std::span<Node* const> readers(ValueId id) const;
  // Whether it is an output or a next state.
  bool is_result(ValueId id) const { return knows(id) && entries_[id].is_result; }
  // The node that reads it, if nothing else needs it.
  Node* only_reader(ValueId id) const {
    return readers(id).size() == 1 && !is_result(id) ? readers(id)[0] : nullptr;
  }

  template <class T>
  const T* produced_by(ValueId id) const {
    return producer(id) != nullptr ? producer(id)->layer.as<T>() : nullptr;
  }

 private:
  struct Entry {
    Node* producer = nullptr;
    std::size_t first_reader = 0;
    std::uint32_t reader_count = 0;
    bool is_result = false;
  };
  bool knows(ValueId id) const { return id >= 0 && id < std::ssize(entries_); }

  std::vector<Entry> entries_;
  std::vector<Node*> readers_;
};

// Drops nodes and values that no result needs, and puts the nodes in running order, keeping their
// order where it can. Renumbers the values. A node with no outputs counts as removed. Fails, naming
// the node, on a cycle or a value that nothing, or more than one thing, produces.
void eliminate_dead_code(Graph& graph);

// Values whose readers are to read other values instead.
class UseReplacer {
 public:
  void add(ValueId from, ValueId to);
  bool empty() const { return targets_.empty(); }
  // One step of it.
  ValueId target_of(ValueId id) const {
    return id >= 0 && id < std::ssize(targets_) && targets_[id] != no_value ? targets_[id] : id;
  }
  // Rewrites every reader, results included. Chains are followed.
  void apply(Graph& graph);

 private:
  ValueIds targets_;
};

}  // namespace kvant::core
