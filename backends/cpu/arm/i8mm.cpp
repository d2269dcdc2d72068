#include "backends/cpu/arm/block_vectors.h"
#include "backends/cpu/arm/in_order.h"
#include "backends/cpu/arm/kernel_sets.h"
#include "backends/cpu/kernels/table.h"

namespace kvant::core::cpu {
namespace {

// SMMLA multiplies eight terms of two rows by those of two columns, into a square of four sums.
struct SquaresLoop {
  using I32 = Arm64Vectors::I32;

  // That half of `a`, then that half of `b`.
  template <int Half, class Vector>
  KVANT_FUNCTOR static Vector join_halves(Vector a, Vector b) {
    Vector joined;
    if constexpr (Half == 0)
      asm volatile("zip1 %0.2d, %1.2d, %2.2d" : "=w"(joined) : "w"(a), "w"(b));
    if constexpr (Half == 1)
      asm volatile("zip2 %0.2d, %1.2d, %2.2d" : "=w"(joined) : "w"(a), "w"(b));
    return joined;
  }

  KVANT_FUNCTOR static void multiply(I32& square, int8x16_t rows, int8x16_t columns) {
    asm volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(square) : "w"(rows), "w"(columns));
  }

  template <int Steps, int Height, int Pairs, int Across>
  KVANT_FUNCTOR static void take(I32 (&squares)[Pairs][Across], const std::byte* const* lines,
                                 Count at, const std::byte* weights) {
    int8x16_t terms[Steps][Pairs];
    KVANT_UNROLLED for (int p = 0; p < Pairs; ++p) {
      const int8x16_t upper = load_terms<Steps * 8>(lines[2 * p], at);
      const int8x16_t lower =
          Height == 1 ? upper : load_terms<Steps * 8>(lines[(2 * p + 1) % Height], at);
      for_constants<Steps>(
          [&](auto step) KVANT_INLINE_LAMBDA { terms[step][p] = join_halves<step>(upper, lower); });
    }
    stream_weights<Steps * Across>(
        weights, load_weights<0>(weights), [&](auto i, int8x16_t columns) KVANT_INLINE_LAMBDA {
          KVANT_UNROLLED for (int p = 0; p < Pairs; ++p)
              multiply(squares[p][i % Across], terms[i / Across][p], columns);
        });
  }

  template <int Height, int Width>
  KVANT_FUNCTOR static void add(I32 (&sums)[Height][Width], const Rows& rows, Count row,
                                const std::byte* panel) {
    constexpr int pairs = (Height + 1) / 2;
    I32 squares[pairs][2 * Width];
    // Every row starts from the same sums.
    for_constants<2 * Width>([&](auto i) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (int p = 0; p < pairs; ++p) squares[p][i] =
          join_halves<i % 2>(sums[0][i / 2], sums[0][i / 2]);
    });
    for_each_block<Height, 8, Width * 32>(
        rows, row, rows.length, panel,
        [&](auto steps, const std::byte* const* lines, Count at, const std::byte* weights)
            KVANT_INLINE_LAMBDA { take<steps, Height>(squares, lines, at, weights); });
    KVANT_UNROLLED for (int v = 0; v < Width; ++v) {
      for_constants<Height>([&](auto r) KVANT_INLINE_LAMBDA {
        sums[r][v] = join_halves<r % 2>(squares[r / 2][2 * v], squares[r / 2][2 * v + 1]);
      });
    }
  }
};

struct I8mm : Arm64Vectors {
  using IntegerLoop = SquaresLoop;
  static constexpr DotFormat format{lanes, 8, 1, true};
  static constexpr int tile_rows[] = {12, 8, 6, 6};

  // Only `integer_peak` uses it.
  KVANT_FUNCTOR static I32 dot(I32 sums, I32 a, I32 b) {
    return vmmlaq_s32(sums, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
  }
};

// Sums of rows need no squares.
struct I8mmRows : Arm64Vectors {
  static constexpr DotFormat format{lanes, 4, 1, true};

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(activations), vreinterpretq_s8_s32(weights));
  }
};

// What takes the place of two rows' `ActivationGroup`s.
template <int Terms>
struct ActivationPair {
  int8x16_t codes[Terms / 8];  // eight of each row
  float32x4_t scales;          // each row's twice
  float32x4_t sums;
};

template <int Terms>
void pair_groups(void* groups, Count count) {
  static_assert(sizeof(ActivationPair<Terms>) == 2 * sizeof(ActivationGroup<Terms>));
  auto* rows = static_cast<ActivationGroup<Terms>*>(groups);
  for (; count > 0; count -= 2, rows += 2) {
    ActivationPair<Terms> pair{{},
                               {rows[0].scale, rows[0].scale, rows[1].scale, rows[1].scale},
                               {rows[0].sum, rows[0].sum, rows[1].sum, rows[1].sum}};
    for (Count i = 0; i < Terms / 8; ++i)
      pair.codes[i] = vcombine_s8(vld1_s8(rows[0].codes + 8 * i), vld1_s8(rows[1].codes + 8 * i));
    memcpy(rows, &pair, sizeof pair);
  }
}

// Sums stay in squares of two rows by two columns until they are whole.
struct I8mmBlocks : BlockVectors {
  static constexpr int squares = 2 * panel_vectors;

  template <int Half>
  KVANT_FUNCTOR static F32 join(F32 a, F32 b) {
    return bit_cast<F32>(SquaresLoop::join_halves<Half>(bit_cast<I32>(a), bit_cast<I32>(b)));
  }

  template <bool HasOffsets, class Group>
  KVANT_FUNCTOR static void add_rows(const Group& group, const void* row, const void* end,
                                     float* sums, F32* spare) {
    constexpr int steps = Group::steps;
    uint32x4_t columns[2]
                      [steps];  // by vector: eight terms of its first two columns, then of its last
    F32 scales[squares];
    for_constants<squares>([&](auto p) KVANT_INLINE_LAMBDA {
      KVANT_UNROLLED for (int step = 0; step < steps; step += 2) {
        columns[p / 2][step + p % 2] = vzipq_u32(vreinterpretq_u32_u8(group.codes[p / 2][step]),
                                                 vreinterpretq_u32_u8(group.codes[p / 2][step + 1]))
                                           .val[p % 2];
      }
      scales[p] = join<p % 2>(group.scales[p / 2], group.scales[p / 2]);
      spare[p] = join<p % 2>(group.bases[p / 2], group.bases[p / 2]);
      if (HasOffsets) spare[squares + p] = join<p % 2>(group.offsets[p / 2], group.offsets[p / 2]);
    });
    // clang-format off
#define KVANT_EIGHT(even, odd, rows)                                                              \
  "smmla v0.4s, " rows ".16b, %[a" #even "].16b\n smmla v1.4s, " rows ".16b, %[a" #odd "].16b\n" \
  "smmla v2.4s, " rows ".16b, %[b" #even "].16b\n smmla v3.4s, " rows ".16b, %[b" #odd "].16b\n"
    asm volatile(
        "1: ldp q0, q1, [%[starts]]\n ldp q2, q3, [%[starts], 32]\n ldp q4, q5, [%[row]]\n"
        KVANT_EIGHT(0, 1, "v4") KVANT_EIGHT(2, 3, "v5")
        ".if %c[steps] == 8\n"
        "ldp q4, q5, [%[row], 32]\n" KVANT_EIGHT(4, 5, "v4") KVANT_EIGHT(6, 7, "v5")
        ".endif\n"
        "ldp q4, q5, [%[spare]]\n ldp q6, q7, [%[spare], 32]\n"
        "ldp q8, q9, [%[row], 8 * %c[steps]]\n add %[row], %[row], 8 * %c[steps] + 32\n"
        "fmla v4.4s, v0.4s, %[s0].4s\n fmla v5.4s, v1.4s, %[s1].4s\n"
        "fmla v6.4s, v2.4s, %[s2].4s\n fmla v7.4s, v3.4s, %[s3].4s\n"
        "ldp q0, q1, [%[sums]]\n ldp q2, q3, [%[sums], 32]\n"
        "fmla v0.4s, v4.4s, v8.4s\n fmla v1.4s, v5.4s, v8.4s\n"
        "fmla v2.4s, v6.4s, v8.4s\n fmla v3.4s, v7.4s, v8.4s\n"
        ".if %c[has_offsets]\n"
        "ldp q4, q5, [%[spare], 64]\n ldp q6, q7, [%[spare], 96]\n"
        "fmla v0.4s, v4.4s, v9.4s\n fmla v1.4s, v5.4s, v9.4s\n"
        "fmla v2.4s, v6.4s, v9.4s\n fmla v3.4s, v7.4s, v9.4s\n"
        ".endif\n"
        "stp q2, q3, [%[sums], 32]\n stp q0, q1, [%[sums]]\n add %[sums], %[sums], 64\n"
        "cmp %[row], %[end]\n b.ne 1b"
        : [row] "+&r"(row), [sums] "+&r"(sums)
        : KVANT_STEPS_OF(a, columns[0]), KVANT_STEPS_OF(b, columns[1]), [s0] "w"(scales[0]),
          [s1] "w"(scales[1]), [s2] "w"(scales[2]), [s3] "w"(scales[3]), [end] "r"(end),
          [starts] "r"(sum_starts), [spare] "r"(spare), [steps] "n"(steps),
          [has_offsets] "n"(HasOffsets ? 1 : 0)
        : "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9");
    // clang-format on
  }

  static void unpair_sums(float* sums, Count rows) {
    for (; rows > 0; rows -= 2, sums += Count{squares} * lanes) {
      const float32x4x4_t square = vld1q_f32_x4(sums);
      const float32x4x4_t joined{
          {join<0>(square.val[0], square.val[1]), join<0>(square.val[2], square.val[3]),
           join<1>(square.val[0], square.val[1]), join<1>(square.val[2], square.val[3])}};
      vst1q_f32_x4(sums, joined);
    }
  }
};

constexpr BlockPairsFamily block_pairs{
    block_gemms<I8mmBlocks>, {pair_groups<16>, pair_groups<32>}, I8mmBlocks::unpair_sums};

constexpr IntegerGemmFamily i8mm_gemm{.gemm = gemm_kernels<I8mm, I8mmRows>(),
                                      .integer_peak = integer_peak<I8mm>};

}  // namespace

constinit const KernelSet i8mm_kernels{.integer_gemm = &i8mm_gemm, .block_pairs = &block_pairs};

}  // namespace kvant::core::cpu
