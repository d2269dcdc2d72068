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

#define KVANT_DOT_STEP(step, terms) \
  "sdot v0.4s, %[a" #step "].16b, " terms "\n sdot v1.4s, %[b" #step "].16b, " terms "\n"

struct DotprodBlocks : BlockVectors {
  template <bool HasOffsets, class Group>
  KVANT_FUNCTOR static void add_rows(const Group& group, const void* row, const void* end,
                                     float* sums, F32* spare) {
    // clang-format off
    KVANT_ADD_ROWS(
        ".if %c[mode] >= 16\n ldp q2, q3, [%[row]]\n .else\n ldr q2, [%[row]]\n .endif\n"
        KVANT_DOT_STEP(0, "v2.4b[0]") KVANT_DOT_STEP(1, "v2.4b[1]")
        KVANT_DOT_STEP(2, "v2.4b[2]") KVANT_DOT_STEP(3, "v2.4b[3]")
        ".if %c[mode] >= 16\n"
        KVANT_DOT_STEP(4, "v3.4b[0]") KVANT_DOT_STEP(5, "v3.4b[1]")
        KVANT_DOT_STEP(6, "v3.4b[2]") KVANT_DOT_STEP(7, "v3.4b[3]")
        ".endif\n");
    // clang-format on
  }
};

}  // namespace

constinit const KernelSet dotprod_kernels{.integer_gemm = &integer_gemm_family<Dotprod>,
                                          .matvec = &matvec_family<Dotprod>,
                                          .depthwise = &depthwise_family<Dotprod>,
                                          .blocks = &block_family<DotprodBlocks>};

}  // namespace kvant::core::cpu
