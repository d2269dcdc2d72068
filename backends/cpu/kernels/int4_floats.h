#pragma once

#include "backends/cpu/kernels/vectors.h"

// Floats times 4-bit weights.
namespace kvant::core::cpu {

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
