#pragma once

#include "tensor/quant_params.h"

namespace kvant::core {

// The real values that codes should cover.
struct RealRange {
  float lowest = 0;
  float highest = 0;

  void include(const RealRange& other);
  bool operator==(const RealRange&) const = default;
};

// Per-tensor parameters whose codes cover `range` and hold zero exactly. Symmetric ones have zero
// at the middle code, with as many steps on either side. A range of only zero gets a scale of 1.
QuantParams params_for_range(RealRange range, DType dtype, bool symmetric);

}  // namespace kvant::core
