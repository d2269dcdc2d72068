#pragma once

#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/x86/avx2_vectors.h"

// Products of `ScreenedRows`, in three instructions for 32 bytes where int16 takes four.
namespace kvant::core::cpu {

// Fills `rows.starts`: once for the rows with no outlier, and then for each of the others.
template <class V, int Width>
KVANT_FUNCTOR void find_starts(const ScreenedRows& rows, const ScreenedPanel& panel) {
  using I32 = typename V::I32;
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
  const Outlier* end = rows.outliers + at_least<Count>(rows.outlier_count, 0);
  for (const Outlier* outlier = rows.outliers; outlier != end; ++outlier) {
    const auto terms = splat<I32>(outlier->terms);
    const auto same_row = same_bits<__m256>(splat<I32>(outlier->same_row));
    const std::byte* step = weights + Count{outlier->step} * Width * sizeof(I32);
    std::int32_t* start = starts + outlier->start_offset;
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      const __m256 before =
          _mm256_blendv_ps(same_bits<__m256>(first[v]), same_bits<__m256>(sums[v]), same_row);
      sums[v] = V::dot(same_bits<I32>(before), load<I32>(step + v * sizeof(I32)), terms);
      store(start + v * V::lanes, sums[v]);
    }
  }
}

template <class V, int Height, int Width, bool HasBias>
KVANT_FUNCTOR void store_screened_codes(const typename V::I32 (&sums)[Height][Width],
                                        const ScreenedPanel& panel,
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

// Rows that failed screening are read as they came, and `Splits` takes a pair's terms one at a
// time.
template <class V, bool Splits, int Height, int Width>
KVANT_FUNCTOR void add_screened_step(typename V::I32 (&sums)[Height][Width],
                                     const std::int8_t* line, Count depth,
                                     const std::byte* weights) {
  using I32 = typename V::I32;
  // A single row is bound by reading the weights.
  if constexpr (Height == 1)
    __builtin_prefetch(same_bits<const void*>(same_bits<std::uintptr_t>(weights) + 768));
  I32 columns[Width];
  KVANT_UNROLLED for (int v = 0; v < Width; ++v) columns[v] = load<I32>(weights + v * sizeof(I32));
  KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
    auto terms = splat<I32>(load<std::int32_t>(line + r * depth));
    if constexpr (Splits) terms ^= static_cast<std::int32_t>(0x80808080);
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      if constexpr (Splits) sums[r][v] = V::dot(sums[r][v], columns[v], terms & ~0x00ff00ff);
      sums[r][v] = V::dot(sums[r][v], columns[v], Splits ? terms & 0x00ff00ff : terms);
      // Or the compiler adds up several steps apart, and runs out of registers.
      if constexpr (Height == 1) forget(sums[r][v]);
    }
  }
}

// Does as many whole tiles as there are from `row` on, and returns the next row.
template <class V, int Height, int Width, bool Splits>
[[gnu::noinline]] Count screened_tiles(const ScreenedRows& rows, const ScreenedPanel& given,
                                       std::byte* output, Count row) {
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  ScreenedPanel panel = given;
  if (Height > 1) panel.columns = Count{Width} * V::lanes;
  const typename V::Narrowing narrow(panel.terms.codes);
  const Count depth = rows.depth;
  constexpr Count step_bytes = Width * sizeof(I32);
  const std::byte* const end = panel.weights + depth / 4 * step_bytes;

  const auto* line =
      (Splits ? reinterpret_cast<const std::int8_t*>(rows.codes) : rows.terms) + row * depth;
  output += row * panel.output_stride;
  for (const Count last = rows.count - Height; row <= last; row += Height) {
    I32 sums[Height][Width];
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      const std::int32_t* start = rows.starts + rows.start_offsets[row + r];
      const auto term = same_bits<U32>(splat<I32>(rows.row_terms[row + r]));
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
          same_bits<I32>(term + load<U32>(start + v * V::lanes));
    }
    const std::byte* weights = panel.weights;
    const auto add_steps = [&]<int Steps>() KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (Count step = 0; step < Steps; ++step) {
        add_screened_step<V, Splits>(sums, line + 4 * step, depth, weights + step * step_bytes);
      }
      weights += Steps * step_bytes;
      line += Count{4} * Steps;
      // Or the compiler keeps a pointer for each row, and adds to each.
      asm("" : "+r"(line));
    };
    if constexpr (Height == 1) {
      while (end - weights > 4 * step_bytes) add_steps.template operator()<4>();
    }
    do {
      add_steps.template operator()<1>();
    } while (weights != end);
    line += (Height - 1) * depth;

    if (panel.terms.multiplier == nullptr) {
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
        KVANT_UNROLLED for (int v = 0; v < Width; ++v)
            store_up_to<V>(output + r * panel.output_stride + v * sizeof(I32), sums[r][v],
                           (panel.columns - v * V::lanes) * 4);
      }
    } else if (panel.terms.has_bias) {
      store_screened_codes<V, Height, Width, true>(sums, panel, narrow, output);
    } else {
      store_screened_codes<V, Height, Width, false>(sums, panel, narrow, output);
    }
    output += Height * panel.output_stride;
  }
  return row;
}

template <class V, int Width>
KVANT_FUNCTOR void screened_panel(const ScreenedRows& rows, const ScreenedPanel& panel,
                                  std::byte* output) {
  find_starts<V, Width>(rows, panel);
  if (rows.outlier_count < 0) {
    screened_tiles<V, 1, Width, true>(rows, panel, output, 0);
    return;
  }
  const bool has_whole_tiles = rows.count >= 4 && panel.columns == Width * V::lanes;
  const Count row =
      has_whole_tiles ? screened_tiles<V, 4, Width, false>(rows, panel, output, 0) : 0;
  if (row < rows.count) screened_tiles<V, 1, Width, false>(rows, panel, output, row);
}

template <class V>
void screened_gemm(const ScreenedRows& rows, const ScreenedPanel& panel, std::byte* output) {
  return panel.columns > V::lanes ? screened_panel<V, 2>(rows, panel, output)
                                  : screened_panel<V, 1>(rows, panel, output);
}

}  // namespace kvant::core::cpu
