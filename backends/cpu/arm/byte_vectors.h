#pragma once

#include <arm_neon.h>

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

// The integer traits that 32-bit and 64-bit NEON share. Both operands of a product are signed
// bytes, four terms to a sum.
struct ByteVectors {
  using I32 = int32x4_t;
  using U8 = uint8x16_t;
  static constexpr int lanes = 4;

  KVANT_FUNCTOR static I32 add_product(I32 sums, I32 a, I32 b) {
    return vreinterpretq_s32_u32(
        vmlaq_u32(vreinterpretq_u32_s32(sums), vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b)));
  }

  KVANT_FUNCTOR static I32 widen(const std::uint8_t* bytes) {
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vld1_u8(bytes)))));
  }

  // The sums of neighbouring lanes: those of `a`, then those of `b`.
  KVANT_FUNCTOR static I32 add_neighbours(I32 a, I32 b) {
#ifdef __aarch64__
    return vpaddq_s32(a, b);
#else
    return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                        vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
#endif
  }

  KVANT_FUNCTOR static void store_totals(const I32* four, std::int32_t* totals) {
    store(totals,
          add_neighbours(add_neighbours(four[0], four[1]), add_neighbours(four[2], four[3])));
  }

  KVANT_FUNCTOR static void interleave(const std::uint8_t* const* lines, Count at,
                                       std::uint8_t flip, std::uint32_t* words) {
    const auto line = [&](int i) KVANT_INLINE_LAMBDA { return load<U8>(lines[i] + at) ^ flip; };
    // Faster than ST4 on most cores.
    const uint8x16x2_t even = vzipq_u8(line(0), line(2));
    const uint8x16x2_t odd = vzipq_u8(line(1), line(3));
    KVANT_UNROLLED for (Count i = 0; i < 2; ++i) {
      const uint8x16x2_t all = vzipq_u8(even.val[i], odd.val[i]);
      store(words + 2 * i * lanes, all.val[0]);
      store(words + (2 * i + 1) * lanes, all.val[1]);
    }
  }

  template <int Parts, int Part>
  KVANT_FUNCTOR static void store_part(void* to, U8 bytes, Count count) {
    constexpr Count size = sizeof bytes / Parts;
    if (__builtin_expect(count != size, 0)) {
      store_first_bytes(static_cast<char*>(to), vextq_u8(bytes, bytes, Part * size),
                        count & (size - 1));
    } else if constexpr (Parts == 4) {
      store(to, vreinterpretq_u32_u8(bytes)[Part]);
    } else if constexpr (Parts == 2) {
      store(to, Part == 0 ? vget_low_u8(bytes) : vget_high_u8(bytes));
    } else {
      store(to, bytes);
    }
  }

  // Fewer than 16.
  KVANT_FUNCTOR static void store_first_bytes(char* to, U8 bytes, Count count) {
    uint8x8_t rest = vget_low_u8(bytes);
    if ((count & 8) != 0) {
      store(to, rest);
      rest = vget_high_u8(bytes);
      to += 8;
    }
    std::uint32_t word = vget_lane_u32(vreinterpret_u32_u8(rest), 0);
    if ((count & 4) != 0) {
      store(to, word);
      word = vget_lane_u32(vreinterpret_u32_u8(rest), 1);
      to += 4;
    }
    if ((count & 2) != 0) {
      store(to, static_cast<std::uint16_t>(word));
      word >>= 16;
      to += 2;
    }
    if ((count & 1) != 0) *to = static_cast<char>(word);
  }

  // Whole steps to codes. Saturating instructions do the clamping to -128..127.
  class CodePacker {
   public:
    KVANT_FUNCTOR explicit CodePacker(ByteCodes codes)
        : zero_point_(vdupq_n_s16(static_cast<std::int16_t>(codes.zero_point - 128))),
          codes_(codes),
          is_plain_(codes.flip == 0x80 && codes.lowest == 0 && codes.highest == 255) {}

    KVANT_FUNCTOR U8 pack(I32 a, I32 b, I32 c, I32 d) const {
      const int8x8_t low = vqmovn_s16(words(a, b));
#ifdef __aarch64__
      const U8 bytes = vreinterpretq_u8_s8(vqmovn_high_s16(low, words(c, d)));
#else
      const U8 bytes = vreinterpretq_u8_s8(vcombine_s8(low, vqmovn_s16(words(c, d))));
#endif
      if (__builtin_expect(is_plain_, 1)) return bytes;
      return vminq_u8(vmaxq_u8(bytes ^ 0x80, vdupq_n_u8(codes_.lowest)),
                      vdupq_n_u8(codes_.highest)) ^
             codes_.flip;
    }

   private:
    KVANT_FUNCTOR int16x8_t words(I32 a, I32 b) const {
#ifdef __aarch64__
      return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), zero_point_);
#else
      return vqaddq_s16(vcombine_s16(vqmovn_s32(a), vqmovn_s32(b)), zero_point_);
#endif
    }

    int16x8_t zero_point_;
    ByteCodes codes_;
    bool is_plain_;
  };
};

}  // namespace kvant::core::cpu
