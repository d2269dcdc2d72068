#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// Prepares the kernel for a layer that an operator has accepted.
using KernelFactory = std::function<Kernel(Context&)>;

// Each operator returns a factory if it runs the layer, and an empty one if not. Accepting is
// cheap; packing waits for the factory, which may refer to both arguments.
using Operator = KernelFactory (*)(const Layer&, const Operands&);

// Asks all of those below.
KernelFactory find_factory(const Layer& layer, const Operands& operands, Packing packing);

KernelFactory weighted_gemm_operator(const Layer& layer, const Operands& operands);
KernelFactory row_panels_operator(const Layer& layer, const Operands& operands);
KernelFactory paged_attention_operator(const Layer& layer, const Operands& operands);
KernelFactory chain_operator(const Layer& layer, const Operands& operands);
KernelFactory transposed_convolution_operator(const Layer& layer, const Operands& operands);
KernelFactory other_convolution_operator(const Layer& layer, const Operands& operands);
KernelFactory wide_matmul_operator(const Layer& layer, const Operands& operands);
KernelFactory computed_matmul_operator(const Layer& layer, const Operands& operands);
KernelFactory attention_operator(const Layer& layer, const Operands& operands);
KernelFactory fused_attention_operator(const Layer& layer, const Operands& operands);
KernelFactory rotary_embedding_operator(const Layer& layer, const Operands& operands);
KernelFactory recurrent_operator(const Layer& layer, const Operands& operands);
KernelFactory binary_operator(const Layer& layer, const Operands& operands);
KernelFactory unary_operator(const Layer& layer, const Operands& operands);
KernelFactory lookup_operator(const Layer& layer, const Operands& operands);
KernelFactory pooling_operator(const Layer& layer, const Operands& operands);
KernelFactory line_sum_operator(const Layer& layer, const Operands& operands);
KernelFactory reduce_operator(const Layer& layer, const Operands& operands);
KernelFactory arg_extreme_operator(const Layer& layer, const Operands& operands);
KernelFactory softmax_operator(const Layer& layer, const Operands& operands);
KernelFactory normalization_operator(const Layer& layer, const Operands& operands);
KernelFactory resize_operator(const Layer& layer, const Operands& operands);
KernelFactory extreme_operator(const Layer& layer, const Operands& operands);
KernelFactory compare_operator(const Layer& layer, const Operands& operands);
KernelFactory cast_operator(const Layer& layer, const Operands& operands);
KernelFactory dynamic_quantize_operator(const Layer& layer, const Operands& operands);
KernelFactory sampling_operator(const Layer& layer, const Operands& operands);
KernelFactory copy_operator(const Layer& layer, const Operands& operands);

}  // namespace kvant::core::cpu
