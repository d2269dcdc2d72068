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

struct I8mmBlocks : BlockVectors {
  template <int Steps>
  class PairLoop {
   public:
    KVANT_FUNCTOR explicit PairLoop(const U8 (&weights)[panel_vectors][Steps]) {
      KVANT_UNROLLED for (int v = 0; v < panel_vectors; ++v) {
        KVANT_UNROLLED for (int step = 0; step < Steps; step += 2) {
          const uint32x4x2_t both = vzipq_u32(vreinterpretq_u32_u8(weights[v][step]),
                                              vreinterpretq_u32_u8(weights[v][step + 1]));
          columns_[step / 2][2 * v] = vreinterpretq_s8_u32(both.val[0]);
          columns_[step / 2][2 * v + 1] = vreinterpretq_s8_u32(both.val[1]);
        }
      }
    }

    KVANT_FUNCTOR void multiply(const I32& start, const std::int8_t* upper,
                                const std::int8_t* lower, I32 (&sums)[2][panel_vectors]) const {
      I32 squares[2 * panel_vectors];
      KVANT_UNROLLED for (I32& square : squares) square = fresh(start);
      for_constants<Steps / 2>([&](auto i) KVANT_INLINE_LAMBDA {
        const int8x16_t rows = SquaresLoop::join_halves<i % 2>(vld1q_s8(upper + i / 2 * 16),
                                                               vld1q_s8(lower + i / 2 * 16));
        KVANT_UNROLLED for (int p = 0; p < 2 * panel_vectors; ++p)
            SquaresLoop::multiply(squares[p], rows, columns_[i][p]);
      });
      KVANT_UNROLLED for (int v = 0; v < panel_vectors; ++v) {
        sums[0][v] = SquaresLoop::join_halves<0>(squares[2 * v], squares[2 * v + 1]);
        sums[1][v] = SquaresLoop::join_halves<1>(squares[2 * v], squares[2 * v + 1]);
      }
    }

   private:
    int8x16_t columns_[Steps / 2][2 * panel_vectors];  // eight terms of two columns each
  };
};

constexpr IntegerGemmFamily i8mm_gemm{.gemm = gemm_kernels<I8mm, I8mmRows>(),
                                      .integer_peak = integer_peak<I8mm>};

}  // namespace

constinit const KernelSet i8mm_kernels{.integer_gemm = &i8mm_gemm,
                                       .block_pairs = &block_gemms<I8mmBlocks>};

}  // namespace kvant::core::cpu
