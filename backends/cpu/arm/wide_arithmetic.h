#pragma once

#include "backends/cpu/arm/byte_vectors.h"

// `byte_arithmetic` that widens 16 codes at once, in half the instructions of four at a time.
namespace kvant::core::cpu {

template <class V>
struct CentredCodes {
  int16x8_t halves[2];

  KVANT_FUNCTOR CentredCodes(const std::uint8_t* input, ByteCodes codes) {
    const uint8x16_t bytes = load<uint8x16_t>(input) ^ codes.flip;
    const uint8x16_t zero_point = vdupq_n_u8(codes.zero_point);
    halves[0] = vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(bytes), vget_low_u8(zero_point)));
    halves[1] = vreinterpretq_s16_u16(vsubl_u8(vget_high_u8(bytes), vget_high_u8(zero_point)));
  }

  KVANT_FUNCTOR typename V::F32 operator[](int quarter) const {
    const int16x8_t half = halves[quarter / 2];
    return to_floats<V>(vmovl_s16(quarter % 2 == 0 ? vget_low_s16(half) : vget_high_s16(half)));
  }
};

template <class V>
void wide_byte_arithmetic(const ByteArithmetic& given, const std::uint8_t* a, const std::uint8_t* b,
                          std::uint8_t* output, Count count) {
  using F32 = typename V::F32;
  const ByteArithmetic task = given;
  const typename V::Narrowing narrow(task.output);
  const auto run = [&](const auto& steps) KVANT_INLINE_LAMBDA {
    for (Count at = 0; at < count; at += 16) {
      const CentredCodes<V> x(a + at, task.a);
      const CentredCodes<V> y(b + at, task.b);
      store_up_to<V>(
          output + at,
          narrow(steps(x[0], y[0]), steps(x[1], y[1]), steps(x[2], y[2]), steps(x[3], y[3])),
          count - at);
    }
  };
  if (task.multiplies) {
    run([&](F32 x, F32 y) KVANT_INLINE_LAMBDA { return x * y * task.a_multiplier; });
  } else {
    run([&](F32 x, F32 y)
            KVANT_INLINE_LAMBDA { return x * task.a_multiplier + y * task.b_multiplier; });
  }
}

}  // namespace kvant::core::cpu
