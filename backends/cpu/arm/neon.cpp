#include "backends/cpu/arm/block_vectors.h"
#include "backends/cpu/arm/kernel_sets.h"
#include "backends/cpu/arm/wide_arithmetic.h"
#include "backends/cpu/arm/widening.h"
#include "backends/cpu/arm/window_loop.h"
#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/table.h"

namespace kvant::core::cpu {
namespace {

// Each vector of sums takes two registers.
struct Neon : WideningProducts<Arm64Vectors> {
  using WindowLoop = OrderedWindowLoop<WideningDots>;
  static constexpr int tile_rows[] = {8, 4, 3, 3};
  static constexpr int interleaved_vectors = 4;

  static Count interleaved_activation(UnaryOp op, const float* input, float* output, Count count) {
    return interleave_activation<Neon>(op, input, output, count);
  }
  static Count interleaved_exps(float largest, float beta, const float* input, float* output,
                                Count count) {
    return interleave_exps<Neon>(largest, beta, input, output, count);
  }
};

// SMLAL by element, for Winograd tiles. It can take its elements only from the first 16 registers.
struct WordLoop {
  template <int Height, int Width>
  KVANT_FUNCTOR static void add(int32x4_t (&sums)[Height][Width], const Rows& rows, Count row,
                                const void* panel) {
    for_each_block<Height, 2, Width * 8>(
        rows, row, rows.length * 2, panel,
        [&](auto steps, const std::byte* const* lines, Count at, const std::byte* weights)
            KVANT_INLINE_LAMBDA {
              constexpr int vectors = steps * Width;
              int16x4_t next = load_four<0>(weights);
              int16x8_t terms[Height];
              KVANT_UNROLLED for (int r = 0; r < Height; ++r) terms[r] = load_eight(lines[r], at);
              for_constants<vectors>([&](auto i) KVANT_INLINE_LAMBDA {
                const int16x4_t columns = next;
                if constexpr (i + 1 < vectors) next = load_four<i + 1>(weights);
                KVANT_UNROLLED for (int r = 0; r < Height; ++r)
                    multiply<i / Width>(sums[r][i % Width], columns, terms[r]);
              });
            });
  }

  template <int Index>
  KVANT_FUNCTOR static int16x4_t load_four(const std::byte* weights) {
    int16x4_t vector;
    asm volatile("ldr %d0, [%1, %2]" : "=w"(vector) : "r"(weights), "n"(Index * 8));
    return vector;
  }
  KVANT_FUNCTOR static int16x8_t load_eight(const std::byte* line, Count at) {
    int16x8_t vector;
    asm volatile("ldr %q0, [%1, %2]" : "=x"(vector) : "r"(line), "r"(at));
    return vector;
  }
  template <int Element>
  KVANT_FUNCTOR static void multiply(int32x4_t& sums, int16x4_t weights, int16x8_t terms) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%3]"
                 : "+w"(sums)
                 : "w"(weights), "x"(terms), "n"(Element));
  }
};

struct NeonWords : Arm64Vectors {
  using U16 = uint16x8_t;
  using U32 = uint32x4_t;
  using IntegerLoop = WordLoop;
  static constexpr DotFormat format{lanes, 1, 2, true};
  static constexpr bool gives_only_sums = true;
  static constexpr int tile_rows[] = {6, 6, 6, 6};

  KVANT_FUNCTOR static I32 widen_to_pairs(const std::uint8_t* bytes) {
    return vreinterpretq_s32_s16(vmovl_s8(load<int8x8_t>(bytes)));
  }
};

struct NeonFloats : Arm64Vectors {
  using FloatLoop = ByElementLoop<NeonFloats, 4>;
  static constexpr int tile_rows[] = {8, 8, 6, 6};

  template <int Element>
  KVANT_FUNCTOR static void add(F32& sums, int8x16_t weights, int8x16_t terms) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%3]"
                 : "+w"(sums)
                 : "w"(weights), "w"(terms), "n"(Element));
  }
};

// clang-format off
#define KVANT_LONG_STEP(op, step, terms)                                                        \
  op " v2.8h, %[a" #step "].8b, " terms ".8b\n" op "2 v3.8h, %[a" #step "].16b, " terms ".16b\n" \
  op " v4.8h, %[b" #step "].8b, " terms ".8b\n" op "2 v5.8h, %[b" #step "].16b, " terms ".16b\n"
// Two steps. The first begins new sums if `fresh`. Whole bytes fill 16 bits already then.
#define KVANT_LONG_STEPS(even, odd, fresh)                                       \
  "ld2r {v6.4s, v7.4s}, [%[row]], 8\n"                                           \
  ".if " fresh "\n" KVANT_LONG_STEP("smull", even, "v6")                         \
  ".else\n" KVANT_LONG_STEP("smlal", even, "v6") ".endif\n"                      \
  KVANT_LONG_STEP("smlal", odd, "v7")                                            \
  ".if %c[bits] == 8\n"                                                          \
  "sadalp v0.4s, v2.8h\n sadalp v8.4s, v3.8h\n sadalp v1.4s, v4.8h\n sadalp v9.4s, v5.8h\n" \
  ".endif\n"

// Centred codes of up to 6 bits add a whole group in 16 bits. Each column has four lanes of those.
struct NeonBlocks : BlockVectors {
  template <bool HasOffsets, class Group>
  KVANT_FUNCTOR static void add_rows(const Group& group, const void* row, const void* end,
                                     float* sums, F32* spare) {
    KVANT_ADD_ROWS(
        ".if %c[bits] == 8\n"
        "ldp q0, q1, [%[starts], 64]\n ldp q8, q9, [%[starts], 64]\n"
        ".endif\n"
        KVANT_LONG_STEPS(0, 1, "1") KVANT_LONG_STEPS(2, 3, "%c[bits] == 8")
        ".if %c[mode] >= 16\n"
        KVANT_LONG_STEPS(4, 5, "%c[bits] == 8") KVANT_LONG_STEPS(6, 7, "%c[bits] == 8")
        ".endif\n"
        "sub %[row], %[row], %c[mode] / 2 * 4\n"
        ".if %c[bits] == 8\n"
        "addp v0.4s, v0.4s, v8.4s\n addp v1.4s, v1.4s, v9.4s\n"
        ".else\n"
        "addp v2.8h, v2.8h, v3.8h\n addp v4.8h, v4.8h, v5.8h\n"
        "sadalp v0.4s, v2.8h\n sadalp v1.4s, v4.8h\n"
        ".endif\n");
  }
};
// clang-format on

// One instruction looks up 64 entries, and leaves the lanes whose index is beyond them.
void lookup_in_registers(const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                         Count count) {
  const uint8x16x4_t first = vld1q_u8_x4(table);
  const uint8x16x4_t second = vld1q_u8_x4(table + 64);
  const uint8x16x4_t third = vld1q_u8_x4(table + 128);
  const uint8x16x4_t fourth = vld1q_u8_x4(table + 192);
  const auto entries = [&](Count at) KVANT_INLINE_LAMBDA {
    const uint8x16_t codes = vld1q_u8(input + at);
    const uint8x16_t low = vqtbx4q_u8(vqtbl4q_u8(first, codes), second, codes ^ 64);
    return vqtbx4q_u8(vqtbx4q_u8(low, third, codes ^ 128), fourth, codes ^ 192);
  };
  Count at = 0;
  // Two chains at once, since each look-up waits for the one before.
  for (; at + 32 <= count; at += 32) {
    const uint8x16_t both[] = {entries(at), entries(at + 16)};
    store(output + at, both[0]);
    store(output + at + 16, both[1]);
  }
  for (; at < count; at += 16) store_up_to<Neon>(output + at, entries(at), count - at);
}

constexpr IntegerGemmFamily neon_gemm{.gemm = gemm_kernels<Neon>(),
                                      .winograd = &large_winograd_family<Neon, NeonWords>,
                                      .integer_peak = WideningLoop::peak};
constexpr LookupFamily neon_lookup{lookup_in_registers};

}  // namespace

constinit const KernelSet neon_kernels{.integer_gemm = &neon_gemm,
                                       .matvec = &matvec_family<Neon>,
                                       .depthwise = &depthwise_family<Neon>,
                                       .float_gemm = &float_gemm_family<NeonFloats>,
                                       .bytes = &byte_family<Neon, wide_byte_arithmetic<Neon>>,
                                       .lookup = &neon_lookup,
                                       .word_lookup = &word_lookup_family<Neon>,
                                       .elementwise = &elementwise_family<Neon>,
                                       .blocks = &block_family<NeonBlocks>,
                                       .half_gemm = &half_gemm_family<NeonBlocks>};

}  // namespace kvant::core::cpu
