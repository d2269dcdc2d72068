#include "backends/cpu/ops/operators.h"

namespace kvant::core::cpu {

Preparer find_preparer(const Layer& layer, const Signature& signature, Packing packing) {
  // The first that accepts a layer runs it.
  constexpr Driver drivers[] = {
      drive_weighted_product,
      drive_chain,
      drive_transposed_convolution,
      drive_computed_matmul,
      drive_recurrent,
      drive_binary,
      drive_unary,
      drive_lookup,
      drive_pooling,
      drive_reduce,
      drive_arg_extreme,
      drive_softmax,
      drive_normalization,
      drive_resize,
      drive_moves,
  };
  Preparer preparer =
      packing == Packing::sparing ? drive_computed_matmul(layer, signature) : Preparer{};
  for (const Driver driver : drivers) {
    if (!preparer) preparer = driver(layer, signature);
  }
  return preparer;
}

}  // namespace kvant::core::cpu
