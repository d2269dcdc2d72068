#pragma once

#include "backends/cpu/kernels/vectors.h"

// One row times a matrix that is read where it lies, where packing would cost more than the
// product. Each sum is one chain of fused multiply-adds, as in `float_gemm`.
namespace kvant::core::cpu {

// Returns the first column that it left.
template <class V, int Width>
KVANT_FUNCTOR Count add_weighted_columns(const float* weights, const float* rows, Count count,
                                         Count length, float* sums, Count column) {
  using F32 = typename V::F32;
  for (; column + (Width - 1) * V::lanes < length; column += Width * V::lanes) {
    F32 totals[Width];
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) totals[v] =
        load<F32>(sums + column + v * V::lanes);
    const float* row = rows + column;
    for (Count i = 0; i < count; ++i, row += length) {
      const auto weight = splat<F32>(weights[i]);
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) totals[v] =
          V::fma(weight, load<F32>(row + v * V::lanes), totals[v]);
    }
    KVANT_UNROLLED for (int v = 0; v < Width; ++v)
        store(sums + column + v * V::lanes, totals[v] + 0.0F);
  }
  return column;
}

template <class V>
void add_weighted_rows(const float* weights, const float* rows, Count count, Count length,
                       float* sums) {
  Count column = add_weighted_columns<V, 8>(weights, rows, count, length, sums, 0);
  column = add_weighted_columns<V, 4>(weights, rows, count, length, sums, column);
  column = add_weighted_columns<V, 2>(weights, rows, count, length, sums, column);
  add_weighted_columns<V, 1>(weights, rows, count, length, sums, column);
}

}  // namespace kvant::core::cpu
