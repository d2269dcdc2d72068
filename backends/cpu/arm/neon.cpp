#include "backends/cpu/arm/block_vectors.h"
#include "backends/cpu/arm/kernel_sets.h"
#include "backends/cpu/arm/wide_arithmetic.h"
#include "backends/cpu/arm/widening.h"
#include "backends/cpu/arm/window_loop.h"
#include "backends/cpu/kernels/table.h"

namespace kvant::core::cpu {
namespace {

// Each vector of sums takes two registers.
struct Neon : WideningProducts<Arm64Vectors> {
  using WindowLoop = OrderedWindowLoop<WideningDots>;
  static constexpr int tile_rows[] = {8, 4, 3, 3};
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

// Adds as many steps in 16 bits as can never overflow. Each column has four lanes of those.
struct NeonBlocks : BlockVectors {
  template <int Bits, int Steps>
  KVANT_FUNCTOR static I32 add_group(I32 sums, const U8 (&weights)[Steps],
                                     const std::int8_t* codes) {
    constexpr int together = Bits == 8 ? 2 : Steps;
    I32 low_pairs{};
    I32 high_pairs{};
    KVANT_UNROLLED for (int first = 0; first < Steps; first += together) {
      int16x8_t low{};
      int16x8_t high{};
      KVANT_UNROLLED for (int step = first; step < first + together; ++step) {
        const int8x16_t w = vreinterpretq_s8_u8(weights[step]);
        const int8x16_t x = vreinterpretq_s8_s32(repeated_codes<BlockVectors>(codes, step));
        low = step == first ? vmull_s8(vget_low_s8(w), vget_low_s8(x))
                            : vmlal_s8(low, vget_low_s8(w), vget_low_s8(x));
        high = step == first ? vmull_high_s8(w, x) : vmlal_high_s8(high, w, x);
      }
      if constexpr (2 * Steps * ((1 << Bits) - 1) * 127 <= INT16_MAX)
        return vpadalq_s16(sums, vpaddq_s16(low, high));
      low_pairs = first == 0 ? vpaddlq_s16(low) : vpadalq_s16(low_pairs, low);
      high_pairs = first == 0 ? vpaddlq_s16(high) : vpadalq_s16(high_pairs, high);
    }
    return sums + vpaddq_s32(low_pairs, high_pairs);
  }
};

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
