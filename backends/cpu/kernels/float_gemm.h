#pragma once

#include "backends/cpu/kernels/vectors.h"

// Each output is one chain of fused multiply-adds in the order of its terms, so vectors run across
// outputs, never along a sum.
namespace kvant::core::cpu {

template <class V>
inline constexpr int float_panel_vectors = V::tile_rows[3] > 0 ? 4 : 2;

// `prefetch` is called for each term, or for every second one if they are taken in fours.
template <class V, int Height, int Width, class Prefetch>
KVANT_FUNCTOR void add_float_terms(typename V::F32 (&sums)[Height][Width], const Rows& rows,
                                   Count row, const float* weights, const Prefetch& prefetch) {
  using F32 = typename V::F32;
  constexpr Count lanes = V::lanes;
  // With few sums, the loop's own instructions would be a sixth of all.
  constexpr bool is_small = requires { V::keeps_small; };
  constexpr Count together = Height > 2 && Height * Width <= 16 && !is_small ? 4 : 1;
  const std::byte* lines[Height];
  KVANT_UNROLLED for (int r = 0; r < Height; ++r) lines[r] = rows.base + rows.offsets[row + r];
  const auto add_term = [&](Count at) KVANT_INLINE_LAMBDA {
    F32 columns[Width];
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) columns[v] = load<F32>(weights + v * lanes);
    weights += Width * lanes;
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      const auto term = splat<F32>(load<float>(lines[r] + at));
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
          V::fma(term, columns[v], sums[r][v]);
    }
  };
  const Count bytes = rows.length * 4;
  const std::int32_t* segment = rows.segment_offsets;
  const std::int32_t* const last = segment + rows.segments;
  do {
    Count at = *segment;
    const Count end = at + bytes;
    for (const Count whole = end - (together - 1) * 4; together > 1 && at < whole;
         at += together * 4) {
      prefetch();
      prefetch();
      KVANT_UNROLLED for (Count i = 0; i < together; ++i) add_term(at + 4 * i);
    }
#pragma GCC unroll 1
    for (; at < end; at += 4) {
      if (together == 1) prefetch();
      add_term(at);
    }
  } while (++segment != last);
}

template <class V>
[[gnu::noinline]] void end_partial_tile(const FloatGemm& task, Count row, Count height, Count width,
                                        const typename V::F32* sums) {
  using F32 = typename V::F32;
  for (Count r = 0; r < min(height, task.rows.count - row); ++r) {
    float* output = task.output + (row + r) * task.output_stride;
    for (Count v = 0, at = 0; v < width; ++v, at += V::lanes) {
      const F32 sum = sums[r * width + v] + load<F32>(task.bias + at);
      store_up_to<V>(output + at, clamp_floats<V>(sum, task.lowest, task.highest),
                     (task.columns - at) * 4);
    }
  }
}

// Offsets must reach to `end`, which may lie past the rows that are stored.
template <class V, int Height, int Width>
[[gnu::noinline]] void float_tiles(const FloatGemm& task, Count row, Count end) {
  using F32 = typename V::F32;
  constexpr Count lanes = V::lanes;
  // The next panel comes into L2 evenly over this one's tiles.
  constexpr bool may_prefetch =
      Height > 2 && Width == float_panel_vectors<V> && !requires { V::keeps_small; };
  constexpr Count panel_line = Width * lanes * 4;
  const char* upcoming = reinterpret_cast<const char*>(task.weights) +
                         task.rows.segments * task.rows.length * panel_line;
  const Count step =
      may_prefetch && task.prefetches
          ? min<Count>((Height * Width <= 16 ? 2 : 1) * panel_line * Height / task.rows.count + 1,
                       64)
          : 0;
  for (; row < end; row += Height) {
    const Count stride = task.output_stride;
    float* output = task.output + row * stride;
    F32 sums[Height][Width];
    KVANT_UNROLLED for (int i = 0; i < Height * Width; ++i) sums[i / Width][i % Width] = F32{};
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) __builtin_prefetch(output + r * stride, 1);
    if constexpr (requires { typename V::FloatLoop; }) {
      V::FloatLoop::add(sums, task.rows, row, task.weights);
    } else if (may_prefetch && step > 0) {
      add_float_terms<V>(sums, task.rows, row, task.weights, [&]() KVANT_INLINE_LAMBDA {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += step;
      });
    } else {
      add_float_terms<V>(sums, task.rows, row, task.weights, [] {});
    }
    if (Height <= 2 || task.columns < Width * lanes || row + Height > task.rows.count) {
      F32 copy[Height * Width];
      KVANT_UNROLLED for (int i = 0; i < Height * Width; ++i) copy[i] = sums[i / Width][i % Width];
      end_partial_tile<V>(task, row, Height, Width, copy);
      continue;
    }
    const auto for_each_sum = [&](const auto& use) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (int i = 0; i < Height * Width; ++i)
          use(sums[i / Width][i % Width], i / Width, i % Width * lanes);
    };
    for_each_sum([bias = task.bias](F32& sum, int /*r*/, Count at)
                     KVANT_INLINE_LAMBDA { sum += load<F32>(bias + at); });
    // On Arm each limit costs two instructions a vector, and most layers have one or none.
    if (const auto lowest = splat<F32>(task.lowest); task.lowest != -infinity)
      for_each_sum([=](F32& sum, int /*r*/, Count /*at*/)
                       KVANT_INLINE_LAMBDA { sum = max(sum, lowest); });
    if (const auto highest = splat<F32>(task.highest); task.highest != infinity)
      for_each_sum([=](F32& sum, int /*r*/, Count /*at*/)
                       KVANT_INLINE_LAMBDA { sum = min(sum, highest); });
    for_each_sum([=](F32& sum, int r, Count at)
                     KVANT_INLINE_LAMBDA { store(output + r * stride + at, sum); });
  }
}

template <class V, int Width>
void float_gemm(const FloatGemm& task) {
  constexpr int height = V::tile_rows[Width - 1];
  const Count count = task.rows.count;
  // Two tiles of four rows are quicker than six rows and then two.
  constexpr bool has_fours = height == 6 && Width * 4 >= 8;
  const Count fours = !has_fours ? 0 : count % 6 == 4 ? 4 : (count % 6 == 2 && count > 2 ? 8 : 0);
  const Count rest = (count - fours) % height;
  const Count whole = count - fours - rest;
  if (whole > 0) float_tiles<V, height, Width>(task, 0, whole);
  if constexpr (has_fours) {
    if (fours > 0) float_tiles<V, 4, Width>(task, whole, count);
  }
  if (rest == 1) float_tiles<V, 1, Width>(task, whole, whole + 1);
  if (rest == 2) float_tiles<V, 2, Width>(task, whole, whole + 2);
  if (rest <= 2) return;
  // Low tiles wait for their own sums, so one whole tile that repeats a row is quicker.
  std::int32_t offsets[height];
  for (Count r = 0; r < height; ++r) offsets[r] = task.rows.offsets[whole + min(r, rest - 1)];
  FloatGemm last = task;
  last.rows.offsets = offsets;
  last.rows.count = rest;
  last.output += whole * task.output_stride;
  float_tiles<V, height, Width>(last, 0, height);
}

template <class V, int Width>
void float_row(const FloatGemm& task) {
  using F32 = typename V::F32;
  constexpr int vectors = FloatGemmFamily::row_vectors;
  const Rows& rows = task.rows;
  const Count panel = rows.segments * rows.length * Width * V::lanes;
  const float* weights = task.weights;
  F32 sums[vectors] = {};
  for (Count segment = 0; segment < rows.segments; ++segment) {
    const std::byte* terms = rows.base + rows.offsets[0] + rows.segment_offsets[segment];
    // Pointers of their own let Arm load the weights in pairs.
    const float* panels[vectors / Width];
    KVANT_UNROLLED for (int p = 0; p < vectors / Width; ++p) panels[p] = weights + p * panel;
    const auto add_terms = [&]<int Terms>() KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (Count t = 0; t < Terms; ++t) {
        const auto term = splat<F32>(load<float>(terms + 4 * t));
        KVANT_UNROLLED for (int v = 0; v < vectors; ++v) sums[v] = V::fma(
            term, load<F32>(panels[v / Width] + (t * Width + v % Width) * V::lanes), sums[v]);
      }
      terms += Count{4} * Terms;
      KVANT_UNROLLED for (const float*& place : panels) {
        place += Count{Terms} * Width * V::lanes;
        asm("" : "+r"(place));
      }
    };
    constexpr int together = requires { V::keeps_small; } ? 1 : 4;
    Count rest = rows.length;
    for (; together > 1 && rest >= together; rest -= together)
      add_terms.template operator()<together>();
#pragma GCC unroll 1
    for (; rest > 0; --rest) add_terms.template operator()<1>();
    weights = panels[0];
  }
  F32 copy[vectors];
  KVANT_UNROLLED for (int v = 0; v < vectors; ++v) copy[v] = sums[v];
  end_partial_tile<V>(task, 0, 1, vectors, copy);
}

template <class V>
void float_pixels(const float* weights, const float* terms, const std::int32_t* offsets,
                  Count depth, float* sums, Count count) {
  using F32 = typename V::F32;
  const auto run = [&]<int Vectors>() KVANT_INLINE_LAMBDA {
    F32 totals[Vectors] = {};
    for (Count t = 0; t < depth; ++t) {
      const auto weight = splat<F32>(weights[t]);
      const float* line = terms + offsets[t];
      KVANT_UNROLLED for (int v = 0; v < Vectors; ++v) totals[v] =
          V::fma(load<F32>(line + v * V::lanes), weight, totals[v]);
    }
    KVANT_UNROLLED for (int v = 0; v < Vectors; ++v) store(sums + v * V::lanes, totals[v]);
    terms += Vectors * V::lanes;
    sums += Vectors * V::lanes;
    count -= Vectors * V::lanes;
  };
  while (count > 4 * V::lanes) run.template operator()<8>();
  if (count > 0) run.template operator()<4>();
}

// GCC keeps a size that depends on a template only in a class.
template <class V>
struct Doubles {
  typedef double Vector __attribute__((vector_size(V::lanes * 4)));  // NOLINT(*-use-using)
  typedef double Pair __attribute__((vector_size(V::lanes * 8)));    // NOLINT(*-use-using)
};

template <class V>
void double_gemm(const DoubleGemm& given) {
  using F32 = typename V::F32;
  using F64 = typename Doubles<V>::Vector;
  constexpr Count lanes = V::lanes / 2;
  const DoubleGemm task = given;
  const Count depth = task.depth;
  for (Count row = 0; row < task.rows; row += 6) {
    const double* left = task.left + row * depth;
    F64 totals[12];
    KVANT_UNROLLED for (int i = 0; i < 12; ++i) totals[i] =
        load<F64>(task.scaling.integer_bias + i % 2 * lanes);
    for (Count t = 0; t < depth; ++t) {
      KVANT_UNROLLED for (int i = 0; i < 12; ++i) {
        const auto column = load<F64>(task.panel + (2 * t + i % 2) * lanes);
        const auto term = splat<F64>(left[i / 2 * depth + t]);
        if constexpr (requires { V::keeps_small; }) {
          totals[i] += column * term;
        } else {
          totals[i] = V::fma(column, term, totals[i]);
        }
      }
    }
    F64 copy[12];
    KVANT_UNROLLED for (int i = 0; i < 12; ++i) copy[i] = totals[i];
    const Count rows = min<Count>(task.rows - row, 6);
#pragma GCC unroll 1
    for (Count r = 0; r < rows; ++r) {
      typename Doubles<V>::Pair sums;
      memcpy(&sums, copy + 2 * r, sizeof sums);
      const F32 scaled = __builtin_convertvector(sums, F32) * load<F32>(task.scaling.multiplier) +
                         load<F32>(task.scaling.bias);
      store_up_to<V>(task.output + (row + r) * task.output_stride,
                     clamp_floats<V>(scaled, task.clamp.lowest, task.clamp.highest),
                     task.columns * 4);
    }
  }
}

}  // namespace kvant::core::cpu
