#pragma once

#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/x86/avx2_long_runs.h"

// Products of `CheckedRows`. For 32 bytes, int16 takes four instructions, pairs take three, and
// long runs little more than two.
namespace kvant::core::cpu {

// Fills `rows.starts`: once for the rows with no outlier, and then for each of the others.
template <class V, SaturationCheck Kind, int Width>
KVANT_FUNCTOR void find_starts(const CheckedRows& rows, const CheckedPanel& panel) {
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  std::int32_t* starts = rows.starts;
  const std::byte* weights = panel.weights;
  I32 first[Width];
  I32 sums[Width];
  KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
    sums[v] = first[v] =
        V::add_product(load<I32>(panel.terms.start + v * V::lanes), splat<I32>(rows.centre),
                       load<I32>(panel.column_sums + v * V::lanes));
    store(starts + v * V::lanes, first[v]);
  }
  const Outlier* end = rows.outliers + rows.outlier_count;
  for (const Outlier* outlier = rows.outliers; outlier != end; ++outlier) {
    const auto terms = splat<I32>(outlier->terms);
    const auto same_row = bit_cast<__m256>(splat<I32>(outlier->same_row));
    const auto correction =
        bit_cast<U32>(splat<I32>(Kind == SaturationCheck::signed_runs ? outlier->correction : 0));
    const std::byte* step = weights + Count{outlier->step} * Width * sizeof(I32);
    std::int32_t* start = starts + outlier->start_offset;
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      const auto before =
          bit_cast<I32>(bit_cast<U32>(_mm256_blendv_ps(bit_cast<__m256>(first[v]),
                                                       bit_cast<__m256>(sums[v]), same_row)) -
                        correction);
      const auto columns = load<I32>(step + v * sizeof(I32));
      sums[v] = Kind == SaturationCheck::unsigned_runs ? V::dot(before, terms, columns)
                                                       : V::dot(before, columns, terms);
      store(start + v * V::lanes, sums[v]);
    }
  }
}

template <class V, int Height, int Width, bool HasBias>
KVANT_FUNCTOR void store_checked_codes(const typename V::I32 (&sums)[Height][Width],
                                       const CheckedPanel& panel,
                                       const typename V::Narrowing& narrow, std::byte* output) {
  constexpr int together = 4 / Width;
  KVANT_UNROLLED for (int r = 0; r < Height; r += together) {
    const auto steps = [&](int i) KVANT_INLINE_LAMBDA {
      return scaled_sums<V, HasBias>(sums[(r + i / Width) % Height][i % Width], panel.terms,
                                     i % Width * V::lanes);
    };
    const auto codes = narrow(steps(0), steps(1), steps(2), steps(3));
    V::template store_part<together, 0>(output, codes, panel.columns);
    if constexpr (Height > 1)
      V::template store_part<together, 1>(output += panel.output_stride, codes, panel.columns);
    if constexpr (Height > 1 && together == 4) {
      V::template store_part<4, 2>(output += panel.output_stride, codes, panel.columns);
      V::template store_part<4, 3>(output += panel.output_stride, codes, panel.columns);
    }
    output += panel.output_stride;
  }
}

template <class V, int Height, int Width>
KVANT_FUNCTOR void store_checked(const typename V::I32 (&sums)[Height][Width],
                                 const CheckedPanel& panel, const typename V::Narrowing& narrow,
                                 std::byte* output) {
  if (panel.terms.multiplier == nullptr) {
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      KVANT_UNROLLED for (int v = 0; v < Width; ++v)
          store_up_to<V>(output + r * panel.output_stride + v * sizeof(__m256i), sums[r][v],
                         (panel.columns - v * V::lanes) * 4);
    }
  } else if (panel.terms.has_bias) {
    store_checked_codes<V, Height, Width, true>(sums, panel, narrow, output);
  } else {
    store_checked_codes<V, Height, Width, false>(sums, panel, narrow, output);
  }
}

// A single row is bound by reading the weights.
template <int Height>
KVANT_FUNCTOR void prefetch_weights(const std::byte* weights) {
  if constexpr (Height == 1)
    __builtin_prefetch(bit_cast<const void*>(bit_cast<std::uintptr_t>(weights) + 768));
}

// The 16-bit sums of one step's pairs.
template <class V, bool Signed>
KVANT_FUNCTOR typename V::U16 multiply_pairs(__m256i terms, __m256i weights) {
  return bit_cast<typename V::U16>(Signed ? _mm256_maddubs_epi16(weights, terms)
                                          : _mm256_maddubs_epi16(terms, weights));
}

KVANT_FUNCTOR __m256i splat_word(const std::byte* place) {
  return _mm256_set1_epi32(load<std::int32_t>(place));
}

// Adds runs of one or two `Steps`, which leave registers for the 32-bit sums.
template <class V, SaturationCheck Kind, int Steps, int Height, int Width>
KVANT_FUNCTOR void add_short_runs(typename V::I32 (&sums)[Height][Width], const std::byte* line,
                                  Count pitch, Count depth, const std::byte* weights) {
  constexpr bool is_signed = Kind != SaturationCheck::unsigned_runs;
  constexpr Count step_bytes = Width * sizeof(__m256i);
  const std::byte* const end = weights + depth / 4 * step_bytes;
  const auto add_run = [&]() KVANT_INLINE_LAMBDA {
    __m256i columns[Steps][Width];
    KVANT_UNROLLED for (int i = 0; i < Steps * Width; ++i) {
      if (i % 2 == 0) prefetch_weights<Height>(weights + i * sizeof(__m256i));
      columns[i / Width][i % Width] = load<__m256i>(weights + i * sizeof(__m256i));
    }
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      const __m256i first = splat_word(line + r * pitch);
      const __m256i last = splat_word(line + r * pitch + Count{4} * (Steps - 1));
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        auto pairs = multiply_pairs<V, is_signed>(first, columns[0][v]);
        if constexpr (Steps == 2) pairs += multiply_pairs<V, is_signed>(last, columns[1][v]);
        sums[r][v] = V::add_pairs(sums[r][v], V::raw(pairs), _mm256_set1_epi16(1));
        // Or the compiler adds up several steps apart, and runs out of registers.
        if constexpr (Height == 1 || Steps > 1) forget(sums[r][v]);
      }
    }
    weights += Steps * step_bytes;
    line += Count{4} * Steps;
    // Or the compiler keeps a pointer for each row, and adds to each.
    asm("" : "+r"(line));
  };
  if constexpr (Height == 1) {
    while (end - weights > 2 * Steps * step_bytes) {
      add_run();
      add_run();
    }
  }
  do {
    add_run();
  } while (weights < end);
}

// Does as many whole tiles as there are from `row` on, and returns the next row.
template <class V, SaturationCheck Kind, bool LongRuns, int Height, int Width>
[[gnu::noinline]] Count checked_tiles(const CheckedRows& given_rows, const CheckedPanel& given,
                                      std::byte* output, Count row) {
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  const CheckedRows rows = given_rows;
  CheckedPanel panel = given;
  if (Height > 1) panel.columns = Count{Width} * V::lanes;
  const typename V::Narrowing narrow(panel.terms.codes);
  output += row * panel.output_stride;
  for (const Count last = rows.count - Height; row <= last; row += Height) {
    I32 sums[Height][Width];
    if constexpr (LongRuns) {
      sum_long_runs<V, Kind == SaturationCheck::signed_runs>(sums, rows, row, panel.weights);
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
        const std::int32_t* start = rows.starts + rows.start_offsets[row + r];
        KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
            bit_cast<I32>(bit_cast<U32>(sums[r][v]) + load<U32>(start + v * V::lanes));
      }
    } else {
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
        const std::int32_t* start = rows.starts + rows.start_offsets[row + r];
        KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] = load<I32>(start + v * V::lanes);
      }
      const std::byte* line = rows.terms + row * rows.pitch;
      if (Kind == SaturationCheck::unsigned_runs && rows.level == 1) {
        add_short_runs<V, Kind, 2>(sums, line, rows.pitch, rows.depth, panel.weights);
      } else {
        add_short_runs<V, Kind, 1>(sums, line, rows.pitch, rows.depth, panel.weights);
      }
    }
    if (Kind == SaturationCheck::pairs || rows.row_terms != nullptr) {
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
        const auto term = bit_cast<U32>(splat<I32>(rows.row_terms[row + r]));
        KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
            bit_cast<I32>(bit_cast<U32>(sums[r][v]) + term);
      }
    }
    store_checked<V>(sums, panel, narrow, output);
    output += Height * panel.output_stride;
  }
  return row;
}

template <class V, SaturationCheck Kind, bool LongRuns, int Width>
KVANT_FUNCTOR void checked_rows(const CheckedRows& rows, const CheckedPanel& panel,
                                std::byte* output) {
  Count row = 0;
  if (panel.columns == Width * V::lanes) {
    if constexpr (LongRuns && Width == 2) {
      // Tiles of four rows then take up all the rest, or all but one.
      CheckedRows tall = rows;
      tall.count -= rows.count % 6 / 2 == 1 ? 6 : 0;
      if (tall.count >= 6) row = checked_tiles<V, Kind, true, 6, 2>(tall, panel, output, 0);
    }
    if (rows.count - row >= 4)
      row = checked_tiles<V, Kind, LongRuns, 4, Width>(rows, panel, output, row);
  }
  if (row < rows.count) checked_tiles<V, Kind, LongRuns, 1, Width>(rows, panel, output, row);
}

template <class V, SaturationCheck Kind, int Width>
KVANT_FUNCTOR void checked_panel(const CheckedRows& rows, const CheckedPanel& panel,
                                 std::byte* output) {
  find_starts<V, Kind, Width>(rows, panel);
  if constexpr (Kind == SaturationCheck::unsigned_runs) {
    if (rows.level > 1) return checked_rows<V, Kind, true, Width>(rows, panel, output);
  }
  checked_rows<V, Kind, Kind == SaturationCheck::signed_runs, Width>(rows, panel, output);
}

template <class V, SaturationCheck Kind>
KVANT_FUNCTOR void checked_panel(const CheckedRows& rows, const CheckedPanel& panel,
                                 std::byte* output) {
  return panel.columns > V::lanes ? checked_panel<V, Kind, 2>(rows, panel, output)
                                  : checked_panel<V, Kind, 1>(rows, panel, output);
}

template <class V>
void checked_gemm(const CheckedRows& rows, const CheckedPanel& panel, std::byte* output) {
  switch (rows.saturation_check) {
    case SaturationCheck::pairs:
      return checked_panel<V, SaturationCheck::pairs>(rows, panel, output);
    case SaturationCheck::signed_runs:
      return checked_panel<V, SaturationCheck::signed_runs>(rows, panel, output);
    case SaturationCheck::unsigned_runs:
      return checked_panel<V, SaturationCheck::unsigned_runs>(rows, panel, output);
  }
}

}  // namespace kvant::core::cpu
