#pragma once

#include "backends/weight_cache.h"
#include "base/memory_budget.h"
#include "graph/graph.h"

namespace kvant::core {

// A lowered graph. Immutable, and shared between threads.
class Model {
 public:
  // Lowers `graph`. `origin` names the file, for messages.
  explicit Model(Graph graph, std::string origin = {});

  const Graph& graph() const { return graph_; }
  const std::string& origin() const { return origin_; }
  bool has_dynamic_inputs() const;
  const std::shared_ptr<WeightCache>& packed_weights() const { return packed_weights_; }
  // The one that was in force when the model was made, on which its runners draw too.
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

 private:
  Graph graph_;
  std::string origin_;
  std::shared_ptr<WeightCache> packed_weights_ = std::make_shared<WeightCache>();
  std::shared_ptr<MemoryBudget> budget_ = BudgetScope::current();
  std::shared_ptr<void> charge_;  // for the layers
};

}  // namespace kvant::core
