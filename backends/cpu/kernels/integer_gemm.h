#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

// The sums of `Height` rows and `Width` vectors of columns, in registers.
template <class V, int Height, int Width>
struct IntegerTile {
  using I32 = typename V::I32;
  static constexpr Count lanes = V::lanes;
  I32 sums[Height][Width];

  KVANT_FUNCTOR void start(const IntegerGemm& task, Count row) {
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      const auto first = load<I32>(task.terms.start + v * lanes);
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) sums[r][v] = first;
    }
    if (task.row_sums == nullptr) return;
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      const auto row_sum = splat<I32>(task.row_sums[row + r]);
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        sums[r][v] =
            V::add_product(sums[r][v], row_sum, load<I32>(task.row_sum_factors + v * lanes));
      }
    }
  }

  template <class Prefetch>
  KVANT_FUNCTOR void accumulate(const IntegerGemm& task, Count row, Prefetch& prefetch) {
    const std::byte* lines[Height];
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) lines[r] =
        task.rows.base + task.rows.offsets[row + r];
    const Count segment_bytes = task.rows.length * V::format.element_bytes;
    const std::byte* weights = task.weights;
    const std::int32_t* segment = task.rows.segment_offsets;
    const std::int32_t* const last_segment = segment + task.rows.segments;
    do {
      Count at = *segment;
      const Count end = at + segment_bytes;
      do {
        I32 columns[Width];
        KVANT_UNROLLED for (int v = 0; v < Width; ++v) columns[v] =
            load<I32>(weights + v * sizeof(I32));
        weights += Width * sizeof(I32);
        prefetch();
        KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
          const auto terms = splat<I32>(load<std::int32_t>(lines[r] + at));
          KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
              V::dot(sums[r][v], terms, columns[v]);
        }
        at += 4;
      } while (at < end);
    } while (++segment != last_segment);
  }

  KVANT_FUNCTOR void store_sums(const IntegerGemm& task, std::byte* output) const {
    const Count last_bytes = (task.columns - (Width - 1) * lanes) * 4;
    const Count stride = task.output_stride;
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      KVANT_UNROLLED for (int v = 0; v < Width - 1; ++v)
          store(output + v * sizeof(I32), sums[r][v]);
      store_up_to<V>(output + (Width - 1) * sizeof(I32), sums[r][Width - 1], last_bytes);
      output += stride;
    }
  }

  // Four vectors of sums make one of codes, so narrow tiles do several rows at once.
  template <bool HasBias>
  KVANT_FUNCTOR void store_codes(const IntegerGemm& task, std::byte* output) const {
    constexpr int together = Width > 2 ? 1 : 4 / Width;
    const ColumnTerms terms = task.terms;
    const typename V::Narrowing narrow(terms.codes);
    const Count stride = task.output_stride;
    const Count columns = task.columns;
    KVANT_UNROLLED for (int r = 0; r < Height; r += together) {
      const auto steps = [&](int i) KVANT_INLINE_LAMBDA {
        const int v = at_most(i % (4 / together), Width - 1);
        return scaled_sums<V, HasBias>(sums[at_most(r + i / (4 / together), Height - 1)][v], terms,
                                       v * lanes);
      };
      const auto codes = narrow(steps(0), steps(1), steps(2), steps(3));
      if (together > 1 && r + together <= Height && stride == Width * lanes && stride == columns) {
        store(output, codes);
      } else {
        V::template store_part<together, 0>(output, codes, columns);
        if (together > 1 && r + 1 < Height)
          V::template store_part<together, 1 % together>(output + stride, codes, columns);
        if (together > 2 && r + 2 < Height)
          V::template store_part<together, 2 % together>(output + 2 * stride, codes, columns);
        if (together > 2 && r + 3 < Height)
          V::template store_part<together, 3 % together>(output + 3 * stride, codes, columns);
      }
      output += together * stride;
    }
  }
};

// Does as many whole tiles as there are from `row` on, and returns the next row.
template <class V, int Height, int Width, class Prefetch>
[[gnu::noinline]] Count integer_tiles(const IntegerGemm& task, Count row, Prefetch prefetch) {
  for (; row + Height <= task.rows.count; row += Height) {
    IntegerTile<V, Height, Width> tile;
    tile.start(task, row);
    tile.accumulate(task, row, prefetch);
    std::byte* output = task.output + row * task.output_stride;
    if (task.terms.multiplier == nullptr) {
      tile.store_sums(task, output);
    } else if (task.terms.bias == nullptr) {
      tile.template store_codes<false>(task, output);
    } else {
      tile.template store_codes<true>(task, output);
    }
  }
  return row;
}

struct NoPrefetch {
  KVANT_FUNCTOR void operator()() const {}
};

// Fetches the next panel into L2 evenly over the steps of this one.
struct SpreadPrefetch {
  std::uintptr_t place;
  std::uintptr_t step;
  KVANT_FUNCTOR void operator()() {
    __builtin_prefetch(same_bits<const void*>(place), 0, 2);
    place += step;
  }
};

template <class V, int Width>
void integer_gemm(const IntegerGemm& task) {
  constexpr int height = V::tile_rows[Width - 1];
  const Count count = task.rows.count;
  Count row = 0;
  if (count >= height && task.upcoming_bytes > 0) {
    const Count steps =
        count / height * task.rows.segments * (task.rows.length / V::format.group) + 1;
    const auto step =
        static_cast<std::uintptr_t>(at_most<Count>(task.upcoming_bytes / steps + 1, 64));
    row = integer_tiles<V, height, Width>(
        task, row, SpreadPrefetch{reinterpret_cast<std::uintptr_t>(task.upcoming), step});
  } else if (count >= height) {
    row = integer_tiles<V, height, Width>(task, row, NoPrefetch{});
  }
  if (count - row >= 4) row = integer_tiles<V, 4, Width>(task, row, NoPrefetch{});
  if (count - row >= 2) row = integer_tiles<V, 2, Width>(task, row, NoPrefetch{});
  if (count - row >= 1) integer_tiles<V, 1, Width>(task, row, NoPrefetch{});
}

template <class V>
void stage(const Staging& given) {
  using U8 = typename V::U8;
  constexpr Count size = V::format.element_bytes;
  constexpr Count vector = sizeof(U8) / size;
  const Staging task = given;
  const auto padding =
      size == 1 ? splat<U8>(task.fill) : same_bits<U8>(splat<typename V::I32>(task.fill * 0x10001));
  std::byte* output = task.output;
  const auto pad = [&](Count count) {
    for (Count at = 0; at < count; at += vector) store(output + at * size, padding);
    output += count * size;
  };
  for (Count line = 0; line < task.lines; ++line) {
    pad(task.before);
    for (Count at = 0; at < task.length; at += vector) {
      const std::uint8_t* input = task.input + line * task.input_stride + at;
      if constexpr (size == 1) {
        store(output + at, load<U8>(input) ^ task.flip);
      } else {
        store(output + at * size, V::widen_to_pairs(input) ^ (task.flip * 0x10001));
      }
    }
    output += task.length * size;
    pad(task.after);
  }
}

// Sums four rows at a time with the dot product, over weights that are 1 inside a run.
template <class V>
void row_sums(const Rows& given, std::int32_t* sums) {
  using I32 = typename V::I32;
  using U8 = typename V::U8;
  constexpr Count vector = sizeof(U8);
  const Rows rows = given;
  const Count last = (rows.length - 1) / vector * vector;
  const auto ones = splat<I32>(0x01010101);
  U8 last_ones{};
  for (Count i = 0; i < rows.length - last; ++i) last_ones[i] = 1;
  for (Count row = 0; row < rows.count; row += 4) {
    I32 partial[4] = {};
    const std::byte* lines[4];
    KVANT_UNROLLED for (int r = 0; r < 4; ++r) lines[r] =
        rows.base + rows.offsets[at_most(row + r, rows.count - 1)];
    const auto add = [&](Count at, I32 weights) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (int r = 0; r < 4; ++r) partial[r] =
          V::dot(partial[r], load<I32>(lines[r] + at), weights);
    };
    for (Count segment = 0; segment < rows.segments; ++segment) {
      const Count first = rows.segment_offsets[segment];
      for (Count at = 0; at < last; at += vector) add(first + at, ones);
      add(first + last, same_bits<I32>(last_ones));
    }
    V::store_totals(partial, sums + row);
  }
}

template <class V>
void scale_sums(const SumScaling& given, void* sums, Count count) {
  using I32 = typename V::I32;
  using F32 = typename V::F32;
  const SumScaling task = given;
  const auto factor = splat<I32>(-task.zero_point);
  for (Count at = 0; at < count; at += V::lanes) {
    auto* place = static_cast<std::int32_t*>(sums) + at;
    const I32 sum = V::add_product(load<I32>(place), factor, load<I32>(task.column_sums + at));
    const F32 scaled = to_floats<V>(sum) * (task.scale * load<F32>(task.multiplier + at)) +
                       load<F32>(task.bias + at);
    store_up_to<V>(place, clamp_floats<V>(scaled, task.lowest, task.highest), (count - at) * 4);
  }
}

template <class V>
std::int64_t integer_peak(Count rounds) {
  using I32 = typename V::I32;
  constexpr int chains = 12;
  volatile std::int32_t seed = 1;
  I32 sums[chains];
  KVANT_UNROLLED for (I32& sum : sums) sum = splat<I32>(std::int32_t{seed});
  const auto a = splat<I32>(std::int32_t{seed});
  const auto b = splat<I32>(std::int32_t{seed});
  for (Count round = 0; round < rounds; ++round) {
    KVANT_UNROLLED for (I32& sum : sums) sum = V::dot(sum, a, b);
  }
  KVANT_UNROLLED for (const I32& sum : sums) seed = sum[0];
  return std::int64_t{rounds} * chains * V::lanes * V::format.group;
}

}  // namespace kvant::core::cpu
