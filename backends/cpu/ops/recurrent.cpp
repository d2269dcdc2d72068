#include "layers/nn/recurrent.h"

#include "backends/cpu/ops/operators.h"

namespace kvant::core::cpu {

KernelFactory recurrent_operator(const Layer& layer, const Operands& operands) {
  const auto* recurrent = layer.as<Recurrent>();
  if (recurrent == nullptr) return {};
  return [recurrent, &operands](Context& context) {
    Kernel kernel = recurrent->kernel(
        operands,
        [&](const Layer& matmul, const Operands& own) {
          const KernelFactory factory = find_factory(matmul, own, context.packing);
          return factory ? factory(context) : matmul.reference(own);
        },
        context.kernels.unary);
    kernel.name += kernel.name.empty() ? "loop" : " loop";
    return kernel;
  };
}

}  // namespace kvant::core::cpu
