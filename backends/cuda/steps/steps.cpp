#include "backends/cuda/steps/steps.h"

#include <algorithm>

#include "backends/cuda/steps/describe.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"

namespace kvant::core::cuda {

StepPlan plan_step(const Layer& layer, const Operands& operands) {
  if (operands.output().count() == 0) return {};
  if (layer.as<BlockMatMul>() != nullptr) return plan_block_matmul(layer, operands);
  // The host widens such weights.
  const bool widens_weights = layer.as<MatMul>() != nullptr && operands.input(1).constant &&
                              operands.input(1).dtype == DType::bfloat16 &&
                              operands.input(0).dtype == DType::float32 &&
                              operands.output().dtype == DType::float32;
  if (operands.has_type(is_rare) && !widens_weights) return {};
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
  for (const auto family : {plan_gemm, plan_elementwise, plan_sampling, plan_rows, plan_copies,
                            plan_attention, plan_pages}) {
    if (StepPlan plan = family(layer, operands)) return plan;
  }
  return {};
}

}  // namespace kvant::core::cuda
