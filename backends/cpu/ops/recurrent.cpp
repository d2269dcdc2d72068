#include "layers/nn/recurrent.h"

#include "backends/cpu/ops/operators.h"

namespace kvant::core::cpu {

Preparer drive_recurrent(const Layer& layer, const Signature& signature) {
  const auto* recurrent = layer.as<Recurrent>();
  if (recurrent == nullptr) return {};
  return [recurrent, &signature](Context& context) {
    Kernel kernel = recurrent->kernel(signature, [&](const Layer& matmul, const Signature& own) {
      const Preparer preparer = find_preparer(matmul, own, context.packing);
      return preparer ? preparer(context) : matmul.reference(own);
    });
    kernel.name += kernel.name.empty() ? "loop" : " loop";
    return kernel;
  };
}

}  // namespace kvant::core::cpu
