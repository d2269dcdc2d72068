#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Who writes and reads each value, as of when it was made. A pass rewrites nodes in place, appends
// new ones, and leaves dead ones for `tidy`; so it stays linear in the size of the graph.
class Topology {
 public:
  explicit Topology(Graph& graph);

  // Null for inputs, states, constants and values that are newer than this object.
  Node* producer(ValueId id) const { return knows(id) ? entries_[id].producer : nullptr; }
  // One entry for each use as an input or a guard.
  const std::vector<Node*>& readers(ValueId id) const;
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
    std::vector<Node*> readers;
    bool is_result = false;
  };
  bool knows(ValueId id) const { return id >= 0 && id < std::ssize(entries_); }

  std::vector<Entry> entries_;
};

// Drops nodes and values that no result needs, and puts the nodes in running order, keeping their
// order where it can. Renumbers the values. A node with no outputs counts as removed. Fails, naming
// the node, on a cycle or a value that nothing, or more than one thing, produces.
void tidy(Graph& graph);

// Makes every reader of each key, results included, read its value instead. Chains are followed.
void redirect(Graph& graph, const std::map<ValueId, ValueId>& replacements);

}  // namespace kvant::core
