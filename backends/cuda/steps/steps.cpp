#include "backends/cuda/steps/steps.h"

#include <algorithm>

#include "backends/cuda/steps/describe.h"
#include "layers/quant/convert.h"

namespace kvant::core::cuda {

StepPlan plan_step(const Layer& layer, const Operands& operands) {
  if (operands.output().count() == 0 || operands.has_type(is_rare)) return {};
  if (layer.role() == Role::view) return plan_whole_copy(operands);
  if (layer.as<Convert>() != nullptr) return plan_conversion(operands);
  const auto readable = [](const std::optional<Operand>& input) {
    return !input || (input->count() > 0 && (input->constant || input->quant.has_one_scale()));
  };
  const auto writable = [](const Operand& output) {
    return output.count() > 0 && output.quant.has_one_scale() && !is_4_bit(output.dtype);
  };
  if (!std::all_of(operands.inputs.begin(), operands.inputs.end(), readable) ||
      !std::all_of(operands.outputs.begin(), operands.outputs.end(), writable)) {
    return {};
  }
  for (const auto family :
       {plan_gemm, plan_elementwise, plan_sampling, plan_rows, plan_copies, plan_attention}) {
    if (StepPlan plan = family(layer, operands)) return plan;
  }
  return {};
}

}  // namespace kvant::core::cuda
