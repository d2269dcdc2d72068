#include "backends/cpu/ops/operators.h"

#include "layers/nn/block_matmul.h"

namespace kvant::core::cpu {

KernelFactory find_factory(const Layer& layer, const Operands& operands, Packing packing) {
  if (packing != Packing::sparing || layer.as<BlockMatMul>() != nullptr) {
    if (KernelFactory factory = row_panels_operator(layer, operands)) return factory;
  }
  if (operands.has_type(is_rare)) {
    const KernelFactory copy = copy_operator(layer, operands);
    return copy ? copy : unary_operator(layer, operands);
  }
  // The first that accepts a layer runs it.
  constexpr Operator operators[] = {
      weighted_gemm_operator,
      chain_operator,
      transposed_convolution_operator,
      other_convolution_operator,
      computed_matmul_operator,
      wide_matmul_operator,
      recurrent_operator,
      binary_operator,
      unary_operator,
      lookup_operator,
      pooling_operator,
      line_sum_operator,
      reduce_operator,
      arg_extreme_operator,
      softmax_operator,
      normalization_operator,
      resize_operator,
      copy_operator,
      attention_operator,
      fused_attention_operator,
      paged_attention_operator,
      rotary_embedding_operator,
      sampling_operator,
      extreme_operator,
      compare_operator,
      cast_operator,
      dynamic_quantize_operator,
  };
  KernelFactory factory =
      packing == Packing::sparing ? computed_matmul_operator(layer, operands) : KernelFactory{};
  for (const Operator make : operators) {
    if (!factory) factory = make(layer, operands);
  }
  return factory;
}

}  // namespace kvant::core::cpu
