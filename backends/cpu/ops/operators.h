#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// Prepares the kernel for a layer that a driver has accepted.
using Preparer = std::function<Kernel(Context&)>;

// Each driver returns a preparer if it runs the layer, and an empty one if not. Accepting is cheap;
// packing waits for the preparer, which may refer to both arguments.
using Driver = Preparer (*)(const Layer&, const Signature&);

// Asks all of those below.
Preparer find_preparer(const Layer& layer, const Signature& signature, Packing packing);

Preparer drive_weighted_product(const Layer& layer, const Signature& signature);
Preparer drive_chain(const Layer& layer, const Signature& signature);
Preparer drive_transposed_convolution(const Layer& layer, const Signature& signature);
Preparer drive_computed_matmul(const Layer& layer, const Signature& signature);
Preparer drive_recurrent(const Layer& layer, const Signature& signature);
Preparer drive_binary(const Layer& layer, const Signature& signature);
Preparer drive_unary(const Layer& layer, const Signature& signature);
Preparer drive_lookup(const Layer& layer, const Signature& signature);
Preparer drive_pooling(const Layer& layer, const Signature& signature);
Preparer drive_reduce(const Layer& layer, const Signature& signature);
Preparer drive_arg_extreme(const Layer& layer, const Signature& signature);
Preparer drive_softmax(const Layer& layer, const Signature& signature);
Preparer drive_normalization(const Layer& layer, const Signature& signature);
Preparer drive_resize(const Layer& layer, const Signature& signature);
Preparer drive_moves(const Layer& layer, const Signature& signature);

}  // namespace kvant::core::cpu
