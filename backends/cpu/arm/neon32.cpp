#include "backends/cpu/arm/kernel_sets.h"
#include "backends/cpu/arm/wide_arithmetic.h"
#include "backends/cpu/arm/widening.h"
#include "backends/cpu/kernels/table.h"

// 32-bit NEON takes subnormal floats for zero, so kernels with floats as inputs or outputs stay
// portable. Here floats only scale integers on their way to a code, as `a * m + b * n`. What
// flushing drops from that is below 2^-95: too little to change the rounded sum if that is a
// quarter or more, and anything less is zero steps either way.
namespace kvant::core::cpu {
namespace {

// The compiler will not use NEON for plain vectors of floats.
struct FlushingFloats {
  float32x4_t lanes;

  KVANT_FUNCTOR FlushingFloats operator+(FlushingFloats other) const {
    return {vaddq_f32(lanes, other.lanes)};
  }
  KVANT_FUNCTOR FlushingFloats operator*(FlushingFloats other) const {
    return {vmulq_f32(lanes, other.lanes)};
  }
  KVANT_FUNCTOR FlushingFloats operator*(float factor) const {
    return {vmulq_n_f32(lanes, factor)};
  }
};

struct Neon32 : WideningProducts<ByteVectors> {
  using F32 = FlushingFloats;
  static constexpr int tile_rows[] = {3, 2, 0, 0};

  struct Narrowing : CodePacker {
    KVANT_FUNCTOR explicit Narrowing(ByteCodes codes) : CodePacker(codes) {}
    KVANT_FUNCTOR U8 operator()(F32 a, F32 b, F32 c, F32 d) const {
      return pack(nearest(a), nearest(b), nearest(c), nearest(d));
    }

    // Conversions truncate, but adding rounds to even. Beyond 2^22 the result is not the nearest
    // integer, but it has the right sign and is as far outside every code.
    KVANT_FUNCTOR static I32 nearest(F32 steps) {
      const float32x4_t shift = vdupq_n_f32(0x1.8p23F);
      return vqsubq_s32(vreinterpretq_s32_f32(vaddq_f32(steps.lanes, shift)),
                        vreinterpretq_s32_f32(shift));
    }
  };
};

}  // namespace

template <>
KVANT_FUNCTOR FlushingFloats to_floats<Neon32>(int32x4_t integers) {
  return {vcvtq_f32_s32(integers)};
}

constexpr IntegerGemmFamily neon_gemm{.gemm = gemm_kernels<Neon32>(),
                                      .integer_peak = WideningLoop::peak};

constinit const KernelSet neon_kernels{.integer_gemm = &neon_gemm,
                                       .matvec = &matvec_family<Neon32>,
                                       .depthwise = &depthwise_family<Neon32>,
                                       .bytes = &byte_family<Neon32, wide_byte_arithmetic<Neon32>>};

}  // namespace kvant::core::cpu
