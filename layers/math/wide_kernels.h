#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Layers compute in float32 or int64, which hold neither float64 nor uint64. For operands of those
// types, this is the reference computation of casts, arithmetic, comparisons, reductions, softmax
// and matmul. Sums are taken in order. For anything else the kernel is empty.
Kernel wide_kernel(const Layer& layer, const Operands& operands);

}  // namespace kvant::core
