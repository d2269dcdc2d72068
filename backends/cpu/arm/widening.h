#pragma once

#include "backends/cpu/arm/byte_vectors.h"
#include "backends/cpu/arm/in_order.h"

// Products without a dot-product instruction. Eight bytes are multiplied into 16 bits, where even
// -128 * -128 fits, and neighbouring products are then added into 32 bits. The two instructions use
// different pipes of a Cortex-A57 or A72, which makes this twice the rate of SMLAL on int16.
namespace kvant::core::cpu {

struct WideningLoop {
  using I32 = ByteVectors::I32;
  // Products that wait in registers, so that no sum waits for its product.
  static constexpr int in_flight = 3;

  // Four bytes, in every word.
  KVANT_FUNCTOR static int8x16_t repeated_terms(const std::byte* line) {
    int8x16_t terms;
#ifdef __aarch64__
    asm volatile("ld1r {%0.4s}, [%1]" : "=w"(terms) : "r"(line));
#else
    asm volatile("vld1.32 {%e0[], %f0[]}, [%1]" : "=w"(terms) : "r"(line));
#endif
    return terms;
  }

  template <int Half>
  KVANT_FUNCTOR static int16x8_t multiply(int8x16_t a, int8x16_t b) {
    int16x8_t products;
#ifdef __aarch64__
    if constexpr (Half == 0)
      asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(a), "w"(b));
    if constexpr (Half == 1)
      asm volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(products) : "w"(a), "w"(b));
#else
    if constexpr (Half == 0)
      asm volatile("vmull.s8 %q0, %e1, %e2" : "=w"(products) : "w"(a), "w"(b));
    if constexpr (Half == 1)
      asm volatile("vmull.s8 %q0, %f1, %f2" : "=w"(products) : "w"(a), "w"(b));
#endif
    return products;
  }

  KVANT_FUNCTOR static void add_pairs(I32& sums, int16x8_t products) {
#ifdef __aarch64__
    asm volatile("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(products));
#else
    asm volatile("vpadal.s16 %q0, %q1" : "+w"(sums) : "w"(products));
#endif
  }

  // `halves` is [half a vector of columns][row], and has two lanes for each column.
  template <int Height, int Width>
  KVANT_FUNCTOR static void step(I32* halves, const std::byte** lines, const std::byte* weights) {
    constexpr int per_vector = 2 * Height;
    constexpr int count = Width * per_vector;
    int8x16_t columns[Width];
    int8x16_t terms[Height];
    int16x8_t products[count];
    columns[0] = load_weights<0>(weights);
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) terms[r] = repeated_terms(lines[r]);
    // Apart from the loads, which an in-order core would otherwise do one after the other.
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) move_on(lines[r], 4);
    for_constants<count + in_flight - 1>([&](auto i) KVANT_INLINE_LAMBDA {
      constexpr int v = i / per_vector;
      if constexpr (i % per_vector == 0 && v + 1 < Width)
        columns[v + 1] = load_weights<v + 1>(weights);
      if constexpr (i < count)
        products[i] = multiply<i / Height % 2>(columns[v], terms[i % Height]);
      if constexpr (constexpr int done = i + 1 - in_flight; done >= 0)
        add_pairs(halves[done], products[done]);
    });
  }

  template <int Height, int Width>
  KVANT_FUNCTOR static void add(I32 (&sums)[Height][Width], const Rows& rows, Count row,
                                const std::byte* weights) {
    // Every row starts from the same sums.
    I32 halves[2 * Width * Height];
    KVANT_UNROLLED for (int i = 0; i < 2 * Width * Height; ++i) halves[i] =
        vzipq_s32(sums[0][i / Height / 2], I32{}).val[i / Height % 2];
    const Count segment_weights = (rows.length + 3) / 4 * Width * 16;
    const std::byte* starts[Height];
    find_lines(rows, row, starts);
    const std::int32_t* segment = rows.segment_offsets;
    const std::int32_t* const last_segment = segment + rows.segments;
    do {
      const std::byte* lines[Height];
      KVANT_UNROLLED for (int r = 0; r < Height; ++r) lines[r] = starts[r] + *segment;
      const std::byte* const end = weights + segment_weights;
      do {
        step<Height, Width>(halves, lines, weights);
        move_on(weights, Count{Width} * 16);
      } while (weights != end);
    } while (++segment != last_segment);
    KVANT_UNROLLED for (int r = 0; r < Height; ++r) {
      KVANT_UNROLLED for (int v = 0; v < Width; ++v) sums[r][v] =
          ByteVectors::add_neighbours(halves[2 * v * Height + r], halves[(2 * v + 1) * Height + r]);
    }
  }

  static std::int64_t peak(Count rounds) {
    constexpr int chains = 12;
    const int8x16_t ones = vdupq_n_s8(1);
    I32 sums[chains] = {};
    int16x8_t products[in_flight] = {};
    for (Count round = 0; round < rounds; ++round) {
      for_constants<chains>([&](auto i) KVANT_INLINE_LAMBDA {
        add_pairs(sums[i], products[i % in_flight]);
        products[i % in_flight] = multiply<0>(ones, ones);
      });
    }
    return std::int64_t{rounds} * chains * 8;
  }
};

template <class Vectors>
struct WideningProducts : Vectors {
  using I32 = ByteVectors::I32;
  using IntegerLoop = WideningLoop;
  // `dot` adds two products in 16 bits, so depthwise weights of -128 are split in two.
  static constexpr DotFormat format{Vectors::lanes, 4, 1, true, -127};

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
    const int8x16_t a = vreinterpretq_s8_s32(activations);
    const int8x16_t b = vreinterpretq_s8_s32(weights);
    const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
#ifdef __aarch64__
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
#else
    const int16x8_t high = vmull_s8(vget_high_s8(a), vget_high_s8(b));
    return vpadalq_s16(sums, vcombine_s16(vpadd_s16(vget_low_s16(low), vget_high_s16(low)),
                                          vpadd_s16(vget_low_s16(high), vget_high_s16(high))));
#endif
  }
};

}  // namespace kvant::core::cpu
