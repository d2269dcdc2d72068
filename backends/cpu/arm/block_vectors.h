#pragma once

#include "backends/cpu/arm/arm64_vectors.h"

namespace kvant::core::cpu {

// What the three sets share for weights in blocks and in half precision: all but `add_group`.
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
  template <class Vector>
  KVANT_FUNCTOR static Vector fresh(const Vector& vector) {
    Vector copy;
    asm volatile("ldr %q0, %1" : "=w"(copy) : "m"(vector));
    return copy;
  }
};

}  // namespace kvant::core::cpu
