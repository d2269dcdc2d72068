#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Roughly the most steps that a resolved layer's reference computation can take: one for each
// element that it reads or writes, and one for each term of a sum or pair that it compares.
std::int64_t estimated_steps(const Layer& layer, const Operands& operands);

// Bounds the time that computing constants takes, whatever a file asks for.
class FoldingAllowance {
 public:
  // It grows with the weights that are there already.
  explicit FoldingAllowance(std::int64_t weights);
  explicit FoldingAllowance(const Graph& graph);

  // Whether to compute a layer now, rather than at each run. Fails once the allowance is spent.
  bool affords(const Layer& layer, const Operands& operands);

 private:
  std::int64_t allowed_;
  std::int64_t spent_ = 0;
};

}  // namespace kvant::core
