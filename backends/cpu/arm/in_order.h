#pragma once

#include <arm_neon.h>

#include <utility>

#include "backends/cpu/kernels/vectors.h"

// The inner loops fill the register file, and in-order cores run them exactly as written. So each
// instruction is a volatile statement of its own: the compiler picks the registers, but neither
// reorders the loads nor joins them into pairs, which a Cortex-A55 is slow at.
namespace kvant::core::cpu {

// Calls `use(i)` for each i below `Size`, as a constant that assembly can take.
template <int Size, class Use>
KVANT_FUNCTOR void for_constants(const Use& use) {
  [&]<int... I>(std::integer_sequence<int, I...>) KVANT_INLINE_LAMBDA {
    (use(std::integral_constant<int, I>()), ...);
  }(std::make_integer_sequence<int, Size>());
}

template <int Height>
KVANT_FUNCTOR void find_lines(const Rows& rows, Count row, const std::byte* (&lines)[Height]) {
  // The loads below do not tell the compiler what they read.
  asm volatile("" ::: "memory");
  KVANT_UNROLLED for (int r = 0; r < Height; ++r) lines[r] = rows.base + rows.offsets[row + r];
}

KVANT_FUNCTOR void move_on(const std::byte*& place, Count bytes) {
  asm volatile("add %0, %0, %1" : "+r"(place) : "rI"(bytes));
}

template <int Index>
KVANT_FUNCTOR int8x16_t load_weights(const std::byte* weights) {
#ifdef __aarch64__
  int8x16_t vector;
  asm volatile("ldr %q0, [%1, %2]" : "=w"(vector) : "r"(weights), "n"(Index * 16));
  return vector;
#else
  return load<int8x16_t>(weights + Count{Index} * 16);
#endif
}

#ifdef __aarch64__
// Zero beyond `Bytes`.
template <int Bytes>
KVANT_FUNCTOR int8x16_t load_terms(const std::byte* line, Count at) {
  int8x16_t vector;
  if constexpr (Bytes == 16) asm volatile("ldr %q0, [%1, %2]" : "=w"(vector) : "r"(line), "r"(at));
  if constexpr (Bytes == 8) asm volatile("ldr %d0, [%1, %2]" : "=w"(vector) : "r"(line), "r"(at));
  if constexpr (Bytes == 4) asm volatile("ldr %s0, [%1, %2]" : "=w"(vector) : "r"(line), "r"(at));
  return vector;
}

// Walks the rows' segments: `take(steps, lines, at, weights)` does 16 bytes of each row at once
// while there are that many, and then single steps. Each step reads `WeightBytes`.
template <int Height, int StepBytes, int WeightBytes, class Take>
KVANT_FUNCTOR void for_each_block(const Rows& rows, Count row, Count segment_bytes,
                                  const void* panel, const Take& take) {
  constexpr int steps = 16 / StepBytes;
  const std::byte* lines[Height];
  find_lines(rows, row, lines);
  const auto* weights = static_cast<const std::byte*>(panel);
  const Count bytes = (segment_bytes + StepBytes - 1) & -StepBytes;
  const std::int32_t* segment = rows.segment_offsets;
  const std::int32_t* const last_segment = segment + rows.segments;
  do {
    Count at = *segment;
    const Count end = at + bytes;
    for (const Count whole = at + (bytes & -16); at != whole; at += 16) {
      take(std::integral_constant<int, steps>(), lines, at, weights);
      move_on(weights, Count{steps} * WeightBytes);
    }
    for (; at != end; at += StepBytes) {
      take(std::integral_constant<int, 1>(), lines, at, weights);
      move_on(weights, WeightBytes);
    }
  } while (++segment != last_segment);
}

// Calls `use(i, vector i)` for `Size` vectors of weights, each loaded one turn ahead.
template <int Size, class Use>
KVANT_FUNCTOR void stream_weights(const std::byte* weights, int8x16_t first, const Use& use) {
  int8x16_t next = first;
  for_constants<Size>([&](auto i) KVANT_INLINE_LAMBDA {
    const int8x16_t current = next;
    if constexpr (i + 1 < Size) next = load_weights<i + 1>(weights);
    use(i, current);
  });
}

// For instructions that multiply a vector of weights by one 32-bit element of a register, as SDOT
// and FMLA do: `Multiply::add<element>(sums, weights, terms)`.
template <class Multiply, int ElementBytes>
struct ByElementLoop {
  template <class Sum, int Height, int Width>
  KVANT_FUNCTOR static void add(Sum (&sums)[Height][Width], const Rows& rows, Count row,
                                const void* panel) {
    for_each_block<Height, 4, Width * 16>(
        rows, row, rows.length * ElementBytes, panel,
        [&](auto steps, const std::byte* const* lines, Count at, const std::byte* weights)
            KVANT_INLINE_LAMBDA {
              const int8x16_t first = load_weights<0>(weights);
              int8x16_t terms[Height];
              KVANT_UNROLLED for (int r = 0; r < Height; ++r) terms[r] =
                  load_terms<steps * 4>(lines[r], at);
              stream_weights<steps * Width>(
                  weights, first, [&](auto i, int8x16_t columns) KVANT_INLINE_LAMBDA {
                    KVANT_UNROLLED for (int r = 0; r < Height; ++r)
                        Multiply::template add<i / Width>(sums[r][i % Width], columns, terms[r]);
                  });
            });
  }
};
#endif

}  // namespace kvant::core::cpu
