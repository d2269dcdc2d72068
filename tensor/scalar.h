#pragma once

#include <cstdint>
#include <cstring>

// Marks arithmetic that host and device code share. It is always inlined, so that a copy compiled
// for a wider instruction set is never the one that the linker keeps.
#ifdef __CUDACC__
#define KVANT_FUNCTOR __host__ __device__ __forceinline__
#else
#define KVANT_FUNCTOR [[gnu::always_inline]] inline
#endif
#define KVANT_INLINE_LAMBDA __attribute__((always_inline))

namespace kvant::core {

inline constexpr float infinity = __builtin_huge_valf();
inline constexpr std::uint32_t canonical_nan_bits = 0x7fc00000;

template <class To, class From>
KVANT_FUNCTOR To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

KVANT_FUNCTOR float not_a_number() { return bit_cast<float>(canonical_nan_bits); }
KVANT_FUNCTOR bool is_nan(float x) { return x != x; }
KVANT_FUNCTOR float magnitude(float x) { return __builtin_fabsf(x); }
KVANT_FUNCTOR bool is_finite(float x) { return magnitude(x) < infinity; }
KVANT_FUNCTOR float with_sign_of(float size, float x) { return __builtin_copysignf(size, x); }
KVANT_FUNCTOR float fused_multiply_add(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}

// Processors' own minimum and maximum disagree on NaN and on signed zeros. These keep `x` unless
// the comparison holds.
template <class T>
KVANT_FUNCTOR T max(T x, T bound) {
  return x < bound ? bound : x;
}
template <class T>
KVANT_FUNCTOR T min(T x, T bound) {
  return x > bound ? bound : x;
}
template <class T>
KVANT_FUNCTOR T clamped(T x, T lowest, T highest) {
  return min(max(x, lowest), highest);
}

// Exact for |x| <= 2^22: the sum has no bits left for a fraction.
KVANT_FUNCTOR float round_small(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

KVANT_FUNCTOR float round_half_even(float x) {
  const float size = magnitude(x);
  return with_sign_of(size < 0x1p23F ? (size + 0x1p23F) - 0x1p23F : size, x);
}

KVANT_FUNCTOR float round_down(float x) {
  const float nearest = round_half_even(x);
  return nearest > x ? nearest - 1 : nearest;
}

KVANT_FUNCTOR float widen_half(std::uint16_t half) {
  const std::uint32_t size = half & 0x7fffU;
  const float value = size >= 0x7c00 ? bit_cast<float>(size << 13 | 0x7f800000U)
                                     : bit_cast<float>(size << 13) * 0x1p112F;
  return bit_cast<float>(bit_cast<std::uint32_t>(value) | (half & 0x8000U) << 16);
}

KVANT_FUNCTOR std::uint16_t narrow_to_half(float x) {
  if (is_nan(x)) return 0x7e00;
  const std::uint32_t sign = bit_cast<std::uint32_t>(x) >> 16 & 0x8000U;
  const float size = magnitude(x);
  if (size >= 65520.0F) return static_cast<std::uint16_t>(sign | 0x7c00U);
  if (size < 0x1p-14F) {
    return static_cast<std::uint16_t>(sign |
                                      static_cast<std::uint32_t>(round_small(size * 0x1p24F)));
  }
  const std::uint32_t bits = bit_cast<std::uint32_t>(size) - (112U << 23);
  return static_cast<std::uint16_t>(sign | (bits + 0xfffU + (bits >> 13 & 1U)) >> 13);
}

}  // namespace kvant::core
