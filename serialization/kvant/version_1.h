#pragma once

#include "graph/graph.h"
#include "serialization/kvant/json_tree.h"

// Version 1 had no bodies. A node in a branch had *guards*, bools that all had to be true for it to
// run, and a `merge` chose between a value of each branch. A result whose size depends on the data
// had room for the most, and a `filled` layer or its port named the value that counts the rest.
namespace kvant::core {

class Version1Graph {
 public:
  explicit Version1Graph(Graph& graph) : graph_(graph) {}

  // Adds the node if its layer is one that only version 1 has.
  bool add_node(const JsonTree& json, const ValueIds& inputs, const ValueIds& outputs,
                const std::string& name);
  void guard_last_node(const ValueIds& guards);
  void count_last_output(ValueId rows) { counted_.emplace_back(graph_.outputs.size() - 1, rows); }

  // Once all is read.
  void migrate();

 private:
  void join_merges(const std::vector<std::size_t>& merges);

  Graph& graph_;
  std::vector<ValueIds> guards_;  // by node
  std::vector<std::pair<std::size_t, ValueId>> counted_;
  std::vector<std::int32_t> producers_;  // by value
  std::int64_t layers_left_ = 0;
};

}  // namespace kvant::core
