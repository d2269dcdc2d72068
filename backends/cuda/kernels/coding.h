#pragma once

#include "tensor/dtype.h"
#include "tensor/quantize.h"

namespace kvant::core::cuda {

// How a tensor with one scale stores real numbers. Plain integers have a scale of 1.
struct Coding {
  DType dtype = DType::float32;
  bool is_float = true;
  bool is_narrow = false;  // of up to 16 bits, so that `narrow` may stand for `quantize.rounding`
  Quantize quantize;
  NarrowRounding narrow;

  KVANT_FUNCTOR bool is_bytes() const { return dtype == DType::int8 || dtype == DType::uint8; }
  KVANT_FUNCTOR Dequantize dequantizer() const {
    return {quantize.scale, quantize.rounding.zero_point};
  }
};

// A fused activation's limits on a real result.
struct Limits {
  float lowest = -infinity;
  float highest = infinity;

  KVANT_FUNCTOR float operator()(float x) const { return clamped(x, lowest, highest); }
};

}  // namespace kvant::core::cuda
