#include "graph/work.h"

#include <algorithm>

#include "base/limits.h"

namespace kvant::core {

std::int64_t estimated_steps(const Layer& layer, const Operands& operands) {
  std::int64_t steps = std::min(layer.steps(operands), std::int64_t{1} << 60);
  for (const auto& input : operands.inputs) steps += input ? input->count() : 0;
  for (const Operand& output : operands.outputs) steps += output.count();
  return steps;
}

FoldingAllowance::FoldingAllowance(std::int64_t weights)
    : allowed_(max_folding_steps + folding_steps_per_weight * weights) {}

FoldingAllowance::FoldingAllowance(const Graph& graph) : FoldingAllowance(0) {
  for (const Value& value : graph.values) {
    if (value.constant) allowed_ += folding_steps_per_weight * value.count();
  }
}

bool FoldingAllowance::affords(const Layer& layer, const Operands& operands) {
  if (layer.traits().is_random) return false;
  if (layer.role() == Role::measures) return true;
  const std::int64_t steps = estimated_steps(layer, operands);
  std::int64_t read = 0;
  for (const auto& input : operands.inputs) read += input ? input->count() : 0;
  if (steps > max_steps_of_one_fold + folding_steps_per_weight * read) return false;
  if ((spent_ += steps) > allowed_) {
    fail(Fault::limit, "the model's constants take over ", allowed_, " steps to compute");
  }
  return true;
}

}  // namespace kvant::core
