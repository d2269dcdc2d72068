#pragma once

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

// What follows the sums. Tall tiles are compiled for one each, since a choice between several makes
// the compiler spill the sums; `any` chooses while running.
enum class GemmEnding : std::uint8_t { codes, biased_codes, corrected_codes, sums, any };

template <class V>
inline constexpr GemmEnding general_ending =
    requires { V::gives_only_sums; } ? GemmEnding::sums : GemmEnding::any;

// The sums of `Height` rows and `Width` vectors of columns, in registers.
template <class V, int Height, int Width>
struct IntegerTile {
  using I32 = typename V::I32;
  static constexpr Count lanes = V::lanes;
  I32 sums[Height][Width];

  KVANT_FUNCTOR void start(const IntegerGemm& task) {
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      const auto first = load<I32>(task.terms.start + v * lanes);
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) sums[r][v] = first;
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
        // Or the compiler works the pointer out anew for each segment, at a greater cost.
        asm("" : "+r"(weights));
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

  template <GemmEnding Ending>
  KVANT_FUNCTOR void finish(const IntegerGemm& task, Count row) const {
    if constexpr (Ending != GemmEnding::any && Ending != GemmEnding::sums) {
      store_codes<Ending != GemmEnding::codes, Ending == GemmEnding::corrected_codes>(task, row);
    } else if constexpr (Ending == GemmEnding::sums) {
      store_sums<V::format.element_bytes == 1>(task, row);
    } else {
      IntegerTile tile = *this;
      if (V::format.element_bytes == 1 && task.row_sums != nullptr) {
        KVANT_UNROLLED for (int i = 0; i < Height * Width; ++i) tile.sums[i / Width][i % Width] =
            corrected(task, row, i / Width, i % Width);
      }
      task.terms.multiplier == nullptr ? tile.store_sums<false>(task, row)
                                       : tile.store_codes<true, false>(task, row);
    }
  }

  KVANT_FUNCTOR I32 corrected(const IntegerGemm& task, Count row, int r, int v) const {
    return V::add_product(sums[r][v], splat<I32>(task.row_sums[row + r]),
                          load<I32>(task.row_sum_factors + v * lanes));
  }

  template <bool MayCorrect>
  KVANT_FUNCTOR void store_sums(const IntegerGemm& given, Count row) const {
    const IntegerGemm task = given;
    std::byte* output = task.output + row * task.output_stride;
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
        const I32 sum = !MayCorrect || __builtin_expect(task.row_sums == nullptr, 1)
                            ? sums[r][v]
                            : corrected(task, row, r, v);
        store_up_to<V>(output + v * sizeof(I32), sum,
                       (v < Width - 1 ? lanes : task.columns - v * lanes) * 4);
      }
      output += task.output_stride;
    }
  }

  // Four vectors of sums make one of codes, so narrow tiles do several rows at once.
  template <bool HasBias, bool Corrects>
  KVANT_FUNCTOR void store_codes(const IntegerGemm& given, Count row) const {
    constexpr int together = Width > 2 ? 1 : 4 / Width;
    const IntegerGemm task = given;
    const typename V::Narrowing narrow(task.terms.codes);
    const Count stride = task.output_stride;
    const Count columns = task.columns;
    const bool is_dense = stride == Width * lanes && stride == columns;
    std::byte* output = task.output + row * stride;
    KVANT_UNROLLED for (int r = 0; r < Height; r += together) {
      const auto steps = [&](int i) KVANT_INLINE_LAMBDA {
        const int v = min(i % (4 / together), Width - 1);
        const int line = min(r + i / (4 / together), Height - 1);
        return scaled_sums<V, HasBias>(Corrects ? corrected(task, row, line, v) : sums[line][v],
                                       task.terms, v * lanes);
      };
      const auto codes = narrow(steps(0), steps(1), steps(2), steps(3));
      if (together > 1 && r + together <= Height && is_dense) {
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

// Fetches the next panel into L2 evenly over the steps of this one.
template <bool Enabled>
struct SpreadPrefetch {
  std::uintptr_t place = 0;
  std::uintptr_t step = 0;

  KVANT_FUNCTOR SpreadPrefetch(const IntegerGemm& task, Count height, Count group)
      : place(reinterpret_cast<std::uintptr_t>(task.upcoming)) {
    if (!Enabled || task.upcoming_bytes == 0) return;
    const Count steps =
        task.rows.count / height * task.rows.segments * (task.rows.length / group) + 1;
    step = static_cast<std::uintptr_t>(min<Count>(task.upcoming_bytes / steps + 1, 64));
  }

  KVANT_FUNCTOR void operator()() {
    if constexpr (Enabled) {
      __builtin_prefetch(bit_cast<const void*>(place), 0, 2);
      place += step;
    }
  }
};

// Does as many whole tiles as there are from `row` on, and returns the next row.
template <class V, int Height, int Width, GemmEnding Ending>
[[gnu::noinline]] Count integer_tiles(const IntegerGemm& task, Count row) {
  // Narrow tiles have no load to spare.
  SpreadPrefetch<Width == 4 && Ending != GemmEnding::any> prefetch(task, Height, V::format.group);
  for (; row + Height <= task.rows.count; row += Height) {
    IntegerTile<V, Height, Width> tile;
    tile.start(task);
    if constexpr (requires { typename V::IntegerLoop; }) {
      V::IntegerLoop::add(tile.sums, task.rows, row, task.weights);
    } else {
      tile.accumulate(task, row, prefetch);
    }
    // Keeps what the ending loads out of the registers until now.
    asm volatile("" ::: "memory");
    tile.template finish<Ending>(task, row);
  }
  return row;
}

template <class V, int Width>
KVANT_FUNCTOR Count tall_tiles(const IntegerGemm& task) {
  constexpr int height = V::tile_rows[Width - 1];
  if constexpr (requires { V::keeps_small; } || requires { V::gives_only_sums; }) {
    return integer_tiles<V, height, Width, general_ending<V>>(task, 0);
  } else {
    if (task.terms.multiplier == nullptr)
      return integer_tiles<V, height, Width, GemmEnding::sums>(task, 0);
    if constexpr (V::format.element_bytes == 1) {
      if (task.row_sums != nullptr)
        return integer_tiles<V, height, Width, GemmEnding::corrected_codes>(task, 0);
    }
    return task.terms.has_bias ? integer_tiles<V, height, Width, GemmEnding::biased_codes>(task, 0)
                               : integer_tiles<V, height, Width, GemmEnding::codes>(task, 0);
  }
}

template <class V, int Width>
void integer_gemm(const IntegerGemm& task) {
  constexpr int height = V::tile_rows[Width - 1];
  const Count count = task.rows.count;
  Count row = count >= height ? tall_tiles<V, Width>(task) : 0;
  if constexpr (height > 4) {
    if (count - row >= 4) row = integer_tiles<V, 4, Width, general_ending<V>>(task, row);
  }
  if (count - row >= 2) row = integer_tiles<V, 2, Width, general_ending<V>>(task, row);
  if (count - row >= 1) integer_tiles<V, 1, Width, general_ending<V>>(task, row);
}

template <class V>
void stage(const Staging& given) {
  using U8 = typename V::U8;
  constexpr Count size = V::format.element_bytes;
  constexpr Count vector = sizeof(U8) / size;
  const Staging task = given;
  const auto padding =
      size == 1 ? splat<U8>(task.fill) : bit_cast<U8>(splat<typename V::I32>(task.fill * 0x10001));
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
        rows.base + rows.offsets[min(row + r, rows.count - 1)];
    const auto add = [&](Count at, I32 weights) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (int r = 0; r < 4; ++r) partial[r] =
          V::dot(partial[r], load<I32>(lines[r] + at), weights);
    };
    for (Count segment = 0; segment < rows.segments; ++segment) {
      const Count first = rows.segment_offsets[segment];
      for (Count at = 0; at < last; at += vector) add(first + at, ones);
      add(first + last, bit_cast<I32>(last_ones));
    }
    V::store_totals(partial, sums + row);
  }
}

template <class V>
void matvec(const std::uint8_t* row, const std::uint8_t* columns, std::uint8_t flip, Count depth,
            Count count, std::int32_t* sums) {
  using I32 = typename V::I32;
  using U8 = typename V::U8;
  constexpr int together = 8;
  constexpr Count lines_a_step = together * sizeof(U8) / 64;
  for (Count first = 0; first < count; first += together) {
    I32 partial[together] = {};
    const std::uint8_t* lines[together];
    KVANT_UNROLLED for (int c = 0; c < together; ++c) lines[c] =
        columns + min(first + c, count - 1) * depth;
    // The processor's own prefetcher is slow to follow many short streams.
    auto upcoming = reinterpret_cast<std::uintptr_t>(columns + first * depth) + together * depth;
    for (Count at = 0; at < depth; at += sizeof(U8)) {
      KVANT_UNROLLED for (Count line = 0; line < lines_a_step; ++line, upcoming += 64)
          __builtin_prefetch(bit_cast<const void*>(upcoming));
      KVANT_UNROLLED for (int c = 0; c < together; ++c) {
        partial[c] =
            V::dot(partial[c], load<I32>(row + at), bit_cast<I32>(load<U8>(lines[c] + at) ^ flip));
      }
    }
    std::int32_t totals[together];
    V::store_totals(partial, totals);
    V::store_totals(partial + 4, totals + 4);
    KVANT_UNROLLED for (int c = 0; c < together; ++c) sums[min(first + c, count - 1)] = totals[c];
  }
}

template <class V>
void scale_sums(const SumScaling& given, void* sums, Count count) {
  using I32 = typename V::I32;
  using F32 = typename V::F32;
  const SumScaling task = given;
  const auto factor = splat<I32>(-task.zero_point);
  auto* places = static_cast<std::int32_t*>(sums);
  const auto scaled = [&](Count at) KVANT_INLINE_LAMBDA {
    const I32 sum =
        V::add_product(load<I32>(places + at), factor, load<I32>(task.column_sums + at));
    return to_floats<V>(sum) * (task.scale * load<F32>(task.multiplier + at)) +
           load<F32>(task.bias + at);
  };
  const bool is_open = task.lowest == -infinity && task.highest == infinity;
  Count at = 0;
  for (; is_open && at + 2 * V::lanes <= count; at += 2 * V::lanes) {
    const F32 both[] = {scaled(at), scaled(at + V::lanes)};
    store(places + at, both[0]);
    store(places + at + V::lanes, both[1]);
  }
  for (; at < count; at += V::lanes)
    store_up_to<V>(places + at, clamp_floats<V>(scaled(at), task.lowest, task.highest),
                   (count - at) * 4);
}

// Makes the compiler take a vector as changed, at no cost where it can stay in its register.
template <class Vector>
KVANT_FUNCTOR void forget(Vector& vector) {
#ifdef __x86_64__
  asm volatile("" : "+v"(vector));
#elif defined(__ARM_NEON)
  asm volatile("" : "+w"(vector));
#else
  asm volatile("" : "+m"(vector));
#endif
}

template <class V>
std::int64_t integer_peak(Count rounds) {
  using I32 = typename V::I32;
  constexpr int chains = 12;
  volatile std::int32_t seed = 1;
  I32 sums[chains];
  KVANT_UNROLLED for (I32& sum : sums) sum = splat<I32>(std::int32_t{seed});
  auto a = splat<I32>(std::int32_t{seed});
  const auto b = splat<I32>(std::int32_t{seed});
  for (Count round = 0; round < rounds; ++round) {
    KVANT_UNROLLED for (I32& sum : sums) {
      forget(a);
      sum = V::dot(sum, a, b);
    }
  }
  KVANT_UNROLLED for (const I32& sum : sums) seed = sum[0];
  return std::int64_t{rounds} * chains * V::lanes * V::format.group;
}

}  // namespace kvant::core::cpu
