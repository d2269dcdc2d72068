#pragma once

#include "backends/cpu/kernels/vectors.h"

// Weights are widened in registers, by `V::widen_halves` or `V::widen_bfloats`. Each output is one
// chain of fused multiply-adds, as in float_gemm.h. `V::half_sums` is how many vectors a tile
// holds.
namespace kvant::core::cpu {

template <class V, bool IsBfloat, int Height>
[[gnu::noinline]] Count half_tiles(const HalfGemm& given, Count row) {
  using F32 = typename V::F32;
  constexpr int across = HalfGemm::width / V::lanes;
  constexpr int width = Height * across <= V::half_sums
                            ? across
                            : (Height * across / 2 <= V::half_sums ? across / 2 : across / 4);
  const HalfGemm task = given;
  for (; row + Height <= task.count; row += Height) {
    for (Count column = 0; column < task.columns; column += Count{width} * V::lanes) {
      F32 sums[Height][width] = {};
      const float* terms = task.rows + row * task.row_stride;
      for (Count term = task.first_term; term < task.end_term;) {
        const std::uint16_t* weights = task.weights + term / HalfGemm::width * task.page_stride +
                                       term % HalfGemm::width * HalfGemm::width + column;
        const Count end = min(task.end_term, (term | (HalfGemm::width - 1)) + 1);
        for (; term < end; ++term, ++terms, weights += HalfGemm::width) {
          __builtin_prefetch(weights + task.ahead);
          F32 columns[width];
          KVANT_UNROLLED for (Count v = 0; v < width; ++v) {
            columns[v] = IsBfloat ? V::widen_bfloats(weights + v * V::lanes)
                                  : V::widen_halves(weights + v * V::lanes);
          }
          KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
            const auto x = splat<F32>(terms[r * task.row_stride]);
            KVANT_UNROLLED for (int v = 0; v < width; ++v) sums[r][v] =
                V::fma(x, columns[v], sums[r][v]);
          }
        }
      }
      // Rolled, to keep the many tiles small.
      F32 done[Height][width];
      KVANT_UNROLLED for (int i = 0; i < Height * width; ++i) done[i / width][i % width] =
          sums[i / width][i % width];
      const Count end = min(task.columns, column + Count{width} * V::lanes);
#pragma GCC unroll 1
      for (Count v = 0, at = column; at < end; ++v, at += V::lanes) {
#pragma GCC unroll 1
        for (int r = 0; r < Height; ++r) {
          store_up_to<V>(task.output + (row + r) * task.output_stride + at,
                         done[r][v] + load<F32>(task.bias + at), (task.columns - at) * 4);
        }
      }
    }
  }
  return row;
}

template <class V, bool IsBfloat>
void half_gemm(const HalfGemm& task) {
  Count row = 0;
  if constexpr (!requires { V::keeps_small; }) {
    if (task.count >= 6) row = half_tiles<V, IsBfloat, 6>(task, row);
    // Heads that share their keys come in these numbers.
    if constexpr (!IsBfloat) {
      if (task.count - row >= 4) row = half_tiles<V, false, 4>(task, row);
      if (task.count - row == 3) row = half_tiles<V, false, 3>(task, row);
      if (task.count - row == 2) row = half_tiles<V, false, 2>(task, row);
    }
  }
  if (row < task.count) half_tiles<V, IsBfloat, 1>(task, row);
}

template <class V>
inline constexpr HalfGemmFamily half_gemm_family{{half_gemm<V, false>, half_gemm<V, true>}};

}  // namespace kvant::core::cpu
