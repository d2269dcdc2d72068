#include "backends/cuda/steps/steps.h"

#include <algorithm>

#include "backends/cuda/steps/describe.h"
#include "layers/quant/convert.h"

namespace kvant::core::cuda {

StepPlan plan_step(const Layer& layer, const Signature& signature) {
  if (signature.output().count() == 0) return {};
  if (layer.role() == Role::view) return plan_whole_copy(signature);
  if (layer.as<Convert>() != nullptr) return plan_conversion(signature);
  const auto readable = [](const std::optional<Operand>& input) {
    return !input || (input->count() > 0 && (input->constant || input->quant.has_one_scale()));
  };
  const auto writable = [](const Operand& output) {
    return output.count() > 0 && output.quant.has_one_scale() && !is_4_bit(output.dtype);
  };
  if (!std::all_of(signature.inputs.begin(), signature.inputs.end(), readable) ||
      !std::all_of(signature.outputs.begin(), signature.outputs.end(), writable)) {
    return {};
  }
  for (const auto family :
       {plan_product, plan_elementwise, plan_sampling, plan_lines, plan_moves}) {
    if (StepPlan plan = family(layer, signature)) return plan;
  }
  return {};
}

}  // namespace kvant::core::cuda
