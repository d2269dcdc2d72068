#pragma once

#include <mutex>

#include "backends/weight_cache.h"
#include "base/memory_budget.h"
#include "graph/entry_graph.h"

namespace kvant::core {

// Lowered graphs, one for each entry, which share their weights. Immutable to its users, and shared
// between threads.
class Model {
 public:
  // Lowers the default entry, which may be unsupported if there is another. `origin` names the
  // file, for messages.
  explicit Model(EntryGraphs entries, std::string origin = {});
  explicit Model(Graph graph, std::string origin = {});

  std::size_t entry_count() const { return entries_.size(); }
  const std::string& entry_name(std::size_t entry) const { return entries_[entry].name; }
  std::size_t find_entry(std::string_view name) const;
  bool has_usable_default() const { return !entries_[0].refusal; }
  // Fails with the entry's refusal. One that is not the default is lowered at its first use.
  const Graph& graph(std::size_t entry = 0) const;
  // Each with its graph or its refusal, for saving. Fails if one is past a limit.
  EntryGraphs lowered_entries() const;

  const std::map<std::string, std::string>& metadata() const { return entries_[0].graph.metadata; }
  const auto& properties() const { return entries_[0].graph.properties; }
  const std::string& origin() const { return origin_; }
  // What a message about the entry starts with.
  std::string place(std::size_t entry = 0) const;
  bool has_dynamic_inputs(std::size_t entry = 0) const;
  const std::shared_ptr<WeightCache>& packed_weights() const { return packed_weights_; }
  // The one that was in force when the model was made, on which its runners draw too.
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

 private:
  struct Progress {
    bool is_lowered = false;
    std::shared_ptr<void> charge;  // for the layers
  };

  void refuse_unlike_variables();
  void lower_default();
  void lower_entry(std::size_t entry, Graph graph) const;
  void share_constants(Graph& graph) const;
  const EntryGraph& lowered(std::size_t entry) const;

  mutable std::mutex mutex_;  // for all entries but the default
  mutable EntryGraphs entries_;
  mutable std::vector<Progress> progress_;  // by entry
  std::string origin_;
  std::shared_ptr<WeightCache> packed_weights_ = std::make_shared<WeightCache>();
  std::shared_ptr<MemoryBudget> budget_ = BudgetScope::current();
};

}  // namespace kvant::core
