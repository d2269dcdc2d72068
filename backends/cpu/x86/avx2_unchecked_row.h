#pragma once

#include "backends/cpu/x86/avx2_checked_gemm.h"
#include "backends/cpu/x86/avx2_runs.h"

namespace kvant::core::cpu {

// Against unsigned weights each half of a byte is counted from 8. Eight steps of them then reach at
// most 16 * 8 * 255, and against signed weights 16 * 15 * 128.
template <bool Signed>
inline constexpr std::int32_t half_centre = Signed ? 8 : 0;

// Writes each block's high halves and then its low ones, with zeros past the row's end. Returns
// the sum of the codes.
template <bool Signed>
KVANT_FUNCTOR std::uint32_t split_row(const UncheckedRow& row) {
  __m256i total{};
  for (Count at = 0; at < row.depth; at += checked_block) {
    const __m256i inside = first_bytes(row.depth - at);
    const __m256i codes = load<__m256i>(row.codes + at) & inside;
    const auto half = [&](__m256i bits) KVANT_INLINE_LAMBDA {
      return _mm256_sub_epi8(bits & _mm256_set1_epi8(15), _mm256_set1_epi8(half_centre<Signed>)) &
             inside;
    };
    store(row.halves + 2 * at, half(_mm256_srli_epi16(codes, 4)));
    store(row.halves + 2 * at + checked_block, half(codes));
    total += _mm256_sad_epu8(codes, __m256i{});
  }
  return static_cast<std::uint32_t>(total[0] + total[1] + total[2] + total[3]);
}

template <class V, bool Signed, int Width>
KVANT_FUNCTOR void add_halves(typename V::I32 (&sums)[Width], const std::byte* halves, Count depth,
                              const std::byte* weights) {
  using U16 = typename V::U16;
  for (Count left = depth / 4; left > 0; left -= 8, halves += 2 * checked_block) {
    U16 high[Width] = {};
    U16 low[Width] = {};
    KVANT_UNROLLED for (Count step = 0; step < 8; ++step, weights += Width * sizeof(U16)) {
      if (step % 2 == 0 && step >= left) break;
      prefetch_weights<1>(weights);
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        const auto columns = load<__m256i>(weights + v * sizeof(U16));
        high[v] += multiply_pairs<V, Signed>(splat_word(halves + 4 * step), columns);
        low[v] += multiply_pairs<V, Signed>(splat_word(halves + checked_block + 4 * step), columns);
        // Or the compiler adds up the steps in another order, and runs out of registers.
        asm("" : "+x"(high[v]), "+x"(low[v]));
      }
    }
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      sums[v] = V::add_pairs(sums[v], V::raw(high[v]), _mm256_set1_epi16(16));
      sums[v] = V::add_pairs(sums[v], V::raw(low[v]), _mm256_set1_epi16(1));
    }
  }
}

template <class V, bool Signed>
[[gnu::noinline]] void multiply_halves(const UncheckedRow& given_row, const CheckedPanel& given,
                                       std::byte* output) {
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  constexpr std::int32_t centre = 17 * half_centre<Signed>;
  const UncheckedRow row = given_row;
  CheckedPanel panel = given;
  const typename V::Narrowing narrow(panel.terms.codes);
  // What the weights lack of the true ones, times the sum of the terms. All of this wraps around.
  const std::uint32_t row_term =
      (split_row<Signed>(row) - static_cast<std::uint32_t>(centre * row.depth)) *
      static_cast<std::uint32_t>((Signed ? 0 : 128) - row.weight_zero_point);
  const Count output_bytes = panel.terms.multiplier == nullptr ? 4 : 1;
  for (Count first = 0; first < given.columns; first += CheckedRows::panel_columns) {
    panel.columns = min<Count>(given.columns - first, CheckedRows::panel_columns);
    if (output_bytes == 1) {
      panel.terms.multiplier = given.terms.multiplier + first;
      panel.terms.bias = given.terms.bias + first;
    }
    const auto multiply = [&]<int Width>() KVANT_INLINE_LAMBDA {
      I32 sums[1][Width];
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        const Count column = first + v * V::lanes;
        sums[0][v] = bit_cast<I32>(load<U32>(panel.terms.start + column) + row_term +
                                   load<U32>(panel.column_sums + column) * centre);
      }
      add_halves<V, Signed>(sums[0], row.halves, row.depth, panel.weights + first * row.depth);
      store_checked<V>(sums, panel, narrow, output + first * output_bytes);
    };
    if (panel.columns > V::lanes) {
      multiply.template operator()<2>();
    } else {
      multiply.template operator()<1>();
    }
  }
}

template <class V>
void multiply_row(const UncheckedRow& row, const CheckedPanel& panel, std::byte* output) {
  return row.has_signed_weights ? multiply_halves<V, false>(row, panel, output)
                                : multiply_halves<V, true>(row, panel, output);
}

}  // namespace kvant::core::cpu
