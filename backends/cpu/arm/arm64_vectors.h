#pragma once

#include "backends/cpu/arm/byte_vectors.h"

namespace kvant::core::cpu {

// What `neon`, `dotprod` and `i8mm` share: all but the products.
struct Arm64Vectors : ByteVectors {
  using F32 = float32x4_t;

  KVANT_FUNCTOR static F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
  KVANT_FUNCTOR static float64x2_t fma(float64x2_t a, float64x2_t b, float64x2_t c) {
    return vfmaq_f64(c, a, b);
  }
  KVANT_FUNCTOR static std::int32_t largest(I32 x) { return vmaxvq_s32(x); }

  // The conversion saturates, and takes NaN to zero.
  static constexpr bool narrows_any_float = true;
  struct Narrowing : CodePacker {
    KVANT_FUNCTOR explicit Narrowing(ByteCodes codes) : CodePacker(codes) {}
    KVANT_FUNCTOR U8 operator()(F32 a, F32 b, F32 c, F32 d) const {
      return pack(vcvtnq_s32_f32(a), vcvtnq_s32_f32(b), vcvtnq_s32_f32(c), vcvtnq_s32_f32(d));
    }
  };
};

}  // namespace kvant::core::cpu
