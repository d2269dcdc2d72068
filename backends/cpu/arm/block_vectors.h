#pragma once

#include "backends/cpu/arm/arm64_vectors.h"

namespace kvant::core::cpu {

// What the three sets share for weights in blocks and in half precision: all but `add_rows`.
struct BlockVectors : Arm64Vectors {
  using U32 = uint32x4_t;
  static constexpr int panel_vectors = 2;
  static constexpr int most_unsigned_bits = 0;
  static constexpr int half_sums = 24;

  KVANT_FUNCTOR static F32 widen_halves(const void* halves) {
    return vcvt_f32_f16(load<float16x4_t>(halves));
  }
  KVANT_FUNCTOR static F32 widen_bfloats(const void* halves) {
    return vreinterpretq_f32_u32(vshll_n_u16(load<uint16x4_t>(halves), 16));
  }
  KVANT_FUNCTOR static U8 look_up(const std::uint8_t* sixteen, U8 indexes) {
    return vqtbl1q_u8(vld1q_u8(sixteen), indexes);
  }

  // The loops over rows are in assembly. They need nearly all registers, and GCC then copies sums
  // between them. What a sum starts from is loaded afresh, since a move would take a vector pipe.
  static constexpr bool adds_rows = true;
  static constexpr I32 whole_start = I32{} + sum_bias_bits;
  // The last two are for sums that lie in two lanes.
  static constexpr I32 sum_starts[6] = {whole_start, whole_start,     whole_start,
                                        whole_start, whole_start / 2, whole_start / 2};
};

// Operands a0 to a7 and b0 to b7. With four steps, the later ones repeat.
#define KVANT_STEPS_OF(name, codes)                                                \
  [name##0] "w"((codes)[0]), [name##1] "w"((codes)[1]), [name##2] "w"((codes)[2]), \
      [name##3] "w"((codes)[3]), [name##4] "w"((codes)[4 % steps]),                \
      [name##5] "w"((codes)[5 % steps]), [name##6] "w"((codes)[6 % steps]),        \
      [name##7] "w"((codes)[7 % steps])

// `WeightGroup::add_rows`, for `products` that add a row's to v0 and v1, and may use v2 to v9.
// `mode` is twice the steps, plus 1 with offsets.
#define KVANT_ADD_ROWS(products)                                                                 \
  constexpr int steps = Group::steps;                                                            \
  spare[0] = group.bases[0];                                                                     \
  spare[1] = group.bases[1];                                                                     \
  asm volatile(                                                                                  \
      "1: ldp q0, q1, [%[starts]]\n" products "ldp q4, q5, [%[bases]]\n"                         \
      "ldur d8, [%[row], %c[mode] / 2 * 4 + 4]\n"                                                \
      "ldp q6, q7, [%[sums]]\n"                                                                  \
      "add %[row], %[row], %c[mode] / 2 * 4 + 16\n"                                              \
      "fmla v4.4s, v0.4s, %[s0].4s\n fmla v5.4s, v1.4s, %[s1].4s\n"                              \
      "cmp %[row], %[end]\n"                                                                     \
      "fmla v6.4s, v4.4s, v8.s[0]\n fmla v7.4s, v5.4s, v8.s[0]\n"                                \
      ".if %c[mode] & 1\n"                                                                       \
      "fmla v6.4s, %[o0].4s, v8.s[1]\n fmla v7.4s, %[o1].4s, v8.s[1]\n"                          \
      ".endif\n"                                                                                 \
      "stp q6, q7, [%[sums]]\n add %[sums], %[sums], 32\n"                                       \
      "b.ne 1b"                                                                                  \
      : [row] "+&r"(row), [sums] "+&r"(sums)                                                     \
      : KVANT_STEPS_OF(a, group.codes[0]),                                                       \
        KVANT_STEPS_OF(b, group.codes[1]), [s0] "w"(group.scales[0]), [s1] "w"(group.scales[1]), \
        [o0] "w"(HasOffsets ? group.offsets[0] : group.scales[0]),                               \
        [o1] "w"(HasOffsets ? group.offsets[1] : group.scales[0]), [end] "r"(end),               \
        [starts] "r"(sum_starts), [bases] "r"(spare), [mode] "n"(2 * steps + HasOffsets),        \
        [bits] "n"(Group::value_bits)                                                            \
      : "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9")

}  // namespace kvant::core::cpu
