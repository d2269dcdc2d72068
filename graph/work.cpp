#include "graph/work.h"

#include <algorithm>

#include "layers/convolution.h"
#include "layers/detection.h"
#include "layers/pooling.h"
#include "tensor/limits.h"

namespace kvant::core {
namespace {

// What is not in `multiply_accumulates`. Both factors of each product are below 2^31.
std::int64_t further_steps(const Layer& layer, const Signature& signature) {
  const std::int64_t written = signature.output().count();
  if (const auto* pooling = layer.as<Pooling>()) {
    return written * std::min(Shape(pooling->window.size).count(), signature.input(0).count());
  }
  if (layer.as<TransposedConvolution>() != nullptr) {
    const Shape& weights = signature.input(1).shape;
    return written * weights.count(1, weights.rank());
  }
  if (layer.as<NonMaxSuppression>() != nullptr || layer.as<DetectionPostProcess>() != nullptr) {
    return signature.input(1).count() * std::min(written, signature.input(0).count());
  }
  return 0;
}

}  // namespace

std::int64_t estimated_steps(const Layer& layer, const Signature& signature) {
  std::int64_t steps =
      std::max(layer.multiply_accumulates(signature), further_steps(layer, signature));
  steps = std::min(steps, std::int64_t{1} << 60);
  for (const auto& input : signature.inputs) steps += input ? input->count() : 0;
  for (const Operand& output : signature.outputs) steps += output.count();
  return steps;
}

FoldingAllowance::FoldingAllowance(std::int64_t weights)
    : allowed_(max_folding_steps + folding_steps_per_weight * weights) {}

FoldingAllowance::FoldingAllowance(const Graph& graph) : FoldingAllowance(0) {
  for (const Value& value : graph.values) {
    if (value.constant) allowed_ += folding_steps_per_weight * value.count();
  }
}

bool FoldingAllowance::affords(const Layer& layer, const Signature& signature) {
  if (layer.role() == Role::measures) return true;
  const std::int64_t steps = estimated_steps(layer, signature);
  std::int64_t read = 0;
  for (const auto& input : signature.inputs) read += input ? input->count() : 0;
  if (steps > max_steps_of_one_fold + folding_steps_per_weight * read) return false;
  if ((spent_ += steps) > allowed_) {
    fail(Fault::limit, "the model's constants take over ", allowed_, " steps to compute");
  }
  return true;
}

}  // namespace kvant::core
