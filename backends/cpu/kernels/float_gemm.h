#pragma once

#include "backends/cpu/kernels/vectors.h"

// Each output is one chain of fused multiply-adds in the order of its terms, so vectors run across
// outputs, never along a sum.
namespace kvant::core::cpu {

template <class V, int Height, int Width>
KVANT_FUNCTOR void add_float_terms(typename V::F32 (&sums)[Height][Width], const Rows& rows,
                                   Count row, const float* weights) {
  using F32 = typename V::F32;
  constexpr Count lanes = V::lanes;
  const std::byte* lines[Height];
  KVANT_UNROLLED for (int r = 0; r < Height; ++r) lines[r] = rows.base + rows.offsets[row + r];
  Count segment = 0;
  do {
    Count at = rows.segment_offsets[segment];
    const Count end = at + rows.length * 4;
    do {
      F32 columns[Width];
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) columns[v] = load<F32>(weights + v * lanes);
      weights += Width * lanes;
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
        const auto term = splat<F32>(load<float>(lines[r] + at));
        KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
            V::fma(term, columns[v], sums[r][v]);
      }
      at += 4;
    } while (at < end);
  } while (++segment < rows.segments);
}

template <class V, int Height, int Width>
[[gnu::noinline]] Count float_tiles(const FloatGemm& task, Count row) {
  using F32 = typename V::F32;
  constexpr Count lanes = V::lanes;
  for (; row + Height <= task.rows.count; row += Height) {
    F32 sums[Height][Width];
    KVANT_UNROLLED for (int i = 0; i < Height * Width; ++i) sums[i / Width][i % Width] = F32{};
    if constexpr (requires { typename V::FloatLoop; }) {
      V::FloatLoop::add(sums, task.rows, row, task.weights);
    } else {
      add_float_terms<V>(sums, task.rows, row, task.weights);
    }
    const FloatGemm ending = task;
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        const F32 result = clamp_floats<V>(sums[r][v] + load<F32>(ending.bias + v * lanes),
                                           ending.lowest, ending.highest);
        store_up_to<V>(ending.output + (row + r) * ending.output_stride + v * lanes, result,
                       (v < Width - 1 ? lanes : ending.columns - v * lanes) * 4);
      }
    }
  }
  return row;
}

template <class V, int Width>
void float_gemm(const FloatGemm& task) {
  Count row = float_tiles<V, V::tile_rows[Width - 1], Width>(task, 0);
  if (task.rows.count - row >= 2) row = float_tiles<V, 2, Width>(task, row);
  if (task.rows.count - row >= 1) float_tiles<V, 1, Width>(task, row);
}

template <class V, int Height>
KVANT_FUNCTOR void float_depthwise_tile(const Windows& task, Count place, const float* weights,
                                        const float* bias, FloatRange clamp) {
  using F32 = typename V::F32;
  for (Count channel = 0; channel < task.channels; channel += V::lanes) {
    F32 sums[Height] = {};
    const float* weight = weights + channel;
    for (Count y = 0; y < task.rows; ++y) {
      const float* input =
          static_cast<const float*>(task.input) + place * task.step + y * task.row_stride + channel;
      for (Count x = 0; x < task.columns;
           ++x, input += task.column_stride, weight += task.channels) {
        KVANT_UNROLLED for (int p = 0; p < Height; ++p) {
          sums[p] = V::fma(load<F32>(input + p * task.step), load<F32>(weight), sums[p]);
        }
      }
    }
    KVANT_UNROLLED for (int p = 0; p < Height; ++p) {
      store_up_to<V>(
          static_cast<float*>(task.output) + (place + p) * task.channels + channel,
          clamp_floats<V>(sums[p] + load<F32>(bias + channel), clamp.lowest, clamp.highest),
          (task.channels - channel) * 4);
    }
  }
}

template <class V>
void float_depthwise(const Windows& given, const float* weights, const float* bias,
                     FloatRange clamp) {
  constexpr int height = 5;
  const Windows task = given;
  if (task.count < height) {
    for (Count place = 0; place < task.count; ++place)
      float_depthwise_tile<V, 1>(task, place, weights, bias, clamp);
    return;
  }
  for (Count place = 0; place < task.count; place += height) {
    float_depthwise_tile<V, height>(task, min(place, task.count - height), weights, bias, clamp);
  }
}

// No step meets a subnormal float, which would be slow, or zero on 32-bit NEON.
template <class V>
KVANT_FUNCTOR typename V::F32 load_half_scales(const std::uint8_t* low_bytes) {
  using I32 = typename V::I32;
  const I32 high = V::widen(low_bytes + Int4Panel::columns);
  const I32 size = (high & 0x7f) << 8 | V::widen(low_bytes);
  const I32 bits =
      size < 0x400 ? bit_cast<I32>(to_floats<V>(size) * 0x1p-24F) : (size << 13) + (112 << 23);
  return bit_cast<typename V::F32>(bits | ((high > 0x7f) & INT32_MIN));
}

// Calls `use(term, weights of the low nibbles, weights of the high nibbles)` for `Width` vectors of
// each, from byte `first` of every term.
template <class V, int Width, class Use>
KVANT_FUNCTOR void for_each_int4_term(const Int4Panel& panel, Count first, const Use& use) {
  using F32 = typename V::F32;
  constexpr Count half = Int4Panel::columns / 2;
  for (Count term = 0, block = 0; term < panel.depth; ++block) {
    F32 scales[2][Width];
    typename V::I32 zero_points[2][Width];
    KVANT_UNROLLED for (int i = 0; i < 2 * Width; ++i) {
      const Count before = block * Int4Panel::columns;
      const Count column = i / Width * half + first + i % Width * V::lanes;
      scales[i / Width][i % Width] = panel.has_half_scales
                                         ? load_half_scales<V>(panel.scales + 2 * before + column)
                                         : load<F32>(panel.scales + 4 * (before + column));
      zero_points[i / Width][i % Width] =
          V::widen(panel.zero_points + (panel.shares_zero_points ? 0 : before) + column);
    }
    for (const Count end = min(term + panel.block_size, panel.depth); term < end; ++term) {
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        const auto codes = V::widen(panel.codes + term * half + first + v * V::lanes);
        use(term, v, to_floats<V>((codes & 15) - zero_points[0][v]) * scales[0][v],
            to_floats<V>((codes >> 4) - zero_points[1][v]) * scales[1][v]);
      }
    }
  }
}

template <class V>
void int4_matvec(const Int4Panel& panel, const float* row, float* sums) {
  using F32 = typename V::F32;
  constexpr Count half = Int4Panel::columns / 2;
  for (Count first = 0; first < half; first += 2 * V::lanes) {
    F32 totals[2][2] = {};
    for_each_int4_term<V, 2>(panel, first,
                             [&](Count term, int v, F32 low, F32 high) KVANT_INLINE_LAMBDA {
                               totals[0][v] = V::fma(splat<F32>(row[term]), low, totals[0][v]);
                               totals[1][v] = V::fma(splat<F32>(row[term]), high, totals[1][v]);
                             });
    KVANT_UNROLLED for (int i = 0; i < 4; ++i)
        store(sums + i / 2 * half + first + i % 2 * V::lanes, totals[i / 2][i % 2]);
  }
}

template <class V>
void expand_int4(const Int4Panel& given, Count first, Count count, float* output) {
  using F32 = typename V::F32;
  constexpr Count half = Int4Panel::columns / 2;
  const Int4Panel panel = given;
  for (Count at = 0; at < count; at += V::lanes) {
    const bool is_high = first + at >= half;
    for_each_int4_term<V, 1>(panel, (first + at) % half,
                             [&](Count term, int /*v*/, F32 low, F32 high) KVANT_INLINE_LAMBDA {
                               store(output + term * count + at, is_high ? high : low);
                             });
  }
}

}  // namespace kvant::core::cpu
