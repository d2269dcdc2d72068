#include "backends/cpu/arm/block_vectors.h"
#include "backends/cpu/arm/in_order.h"
#include "backends/cpu/arm/kernel_sets.h"
#include "backends/cpu/arm/window_loop.h"
#include "backends/cpu/kernels/table.h"

namespace kvant::core::cpu {
namespace {

struct Dotprod : Arm64Vectors {
  using IntegerLoop = ByElementLoop<Dotprod, 1>;
  using WindowLoop = OrderedWindowLoop<DirectDots>;
  static constexpr DotFormat format{lanes, 4, 1, true};
  static constexpr int tile_rows[] = {12, 8, 6, 6};

  KVANT_FUNCTOR static I32 dot(I32 sums, I32 activations, I32 weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(activations), vreinterpretq_s8_s32(weights));
  }

  template <int Element>
  KVANT_FUNCTOR static void add(I32& sums, int8x16_t weights, int8x16_t terms) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]"
                 : "+w"(sums)
                 : "w"(weights), "w"(terms), "n"(Element));
  }
};

struct DotprodBlocks : BlockVectors {
  template <int Bits, int Steps>
  KVANT_FUNCTOR static I32 add_group(I32 sums, const U8 (&weights)[Steps],
                                     const std::int8_t* codes) {
    for_constants<Steps>([&](auto step) KVANT_INLINE_LAMBDA {
      sums = vdotq_laneq_s32(sums, vreinterpretq_s8_u8(weights[step]),
                             vld1q_s8(codes + step / 4 * 16), step % 4);
    });
    return sums;
  }
};

}  // namespace

constinit const KernelSet dotprod_kernels{.integer_gemm = &integer_gemm_family<Dotprod>,
                                          .matvec = &matvec_family<Dotprod>,
                                          .depthwise = &depthwise_family<Dotprod>,
                                          .blocks = &block_family<DotprodBlocks>};

}  // namespace kvant::core::cpu
