#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

// Marks arithmetic that host and device code share. It is always inlined, so that a copy compiled
// for a wider instruction set is never the one that the linker keeps.
#ifdef __CUDACC__
#define KVANT_FUNCTOR __host__ __device__ __forceinline__
#else
#define KVANT_FUNCTOR [[gnu::always_inline]] inline
#endif
#define KVANT_INLINE_LAMBDA __attribute__((always_inline))
// Builds a function that runs once for each layer for size, in a file that is built for speed. What
// only it calls is built so too; a lambda that it keeps for later is not.
#define KVANT_SETUP [[gnu::cold]]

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

// `holds ? a : b`. In a loop, GCC may negate the comparison of such a branch, and NEON then takes
// five more instructions to allow for NaN. Masks leave it no branch to negate.
KVANT_FUNCTOR float choose(bool holds, float a, float b) {
#ifdef KVANT_CHOOSE_BY_MASKS
  const std::uint32_t mask = 0U - static_cast<std::uint32_t>(holds);
  return bit_cast<float>((bit_cast<std::uint32_t>(a) & mask) |
                         (bit_cast<std::uint32_t>(b) & ~mask));
#else
  return holds ? a : b;
#endif
}

// Processors' own minimum and maximum disagree on NaN and on signed zeros. These keep `x` unless
// the comparison holds.
template <class T>
KVANT_FUNCTOR T max(T x, T bound) {
  if constexpr (std::is_same_v<T, float>) return choose(x < bound, bound, x);
  return x < bound ? bound : x;
}
template <class T>
KVANT_FUNCTOR T min(T x, T bound) {
  if constexpr (std::is_same_v<T, float>) return choose(x > bound, bound, x);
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
  return with_sign_of(choose(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size), x);
}

KVANT_FUNCTOR float round_down(float x) {
  const float nearest = round_half_even(x);
  return choose(nearest > x, nearest - 1, nearest);
}

// These four compute every case and then choose, so that loops over them vectorize.
KVANT_FUNCTOR float widen_half(std::uint16_t half) {
  const std::int32_t size = half & 0x7fff;
  const auto subnormal = bit_cast<std::int32_t>(static_cast<float>(size) * 0x1p-24F);
  const std::int32_t normal = (size << 13) + (size >= 0x7c00 ? 224 << 23 : 112 << 23);
  const std::int32_t is_small = (size - 0x400) >> 31;
  const auto bits = static_cast<std::uint32_t>((subnormal & is_small) | (normal & ~is_small));
  return bit_cast<float>(bits | (half & 0x8000U) << 16);
}

KVANT_FUNCTOR std::uint16_t narrow_to_half(float x) {
  const std::int32_t size = bit_cast<std::int32_t>(x) & INT32_MAX;
  // The last place of 0.5 is that of a subnormal half.
  const std::int32_t subnormal = bit_cast<std::int32_t>(magnitude(x) + 0.5F) - 0x3f000000;
  const std::int32_t normal = min((size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00);
  const std::int32_t is_small = (size - (113 << 23)) >> 31;
  const std::int32_t sign = bit_cast<std::int32_t>(x) >> 16 & 0x8000;
  const std::int32_t half = sign | (subnormal & is_small) | (normal & ~is_small);
  return static_cast<std::uint16_t>(size > 0x7f800000 ? 0x7e00 : half);
}

KVANT_FUNCTOR float widen_bfloat(std::uint16_t upper_half) {
  return bit_cast<float>(std::uint32_t{upper_half} << 16);
}

KVANT_FUNCTOR std::uint16_t narrow_to_bfloat(float x) {
  const auto bits = bit_cast<std::uint32_t>(x);
  const std::uint32_t rounded = bits + 0x7fffU + (bits >> 16 & 1U);
  return static_cast<std::uint16_t>((is_nan(x) ? canonical_nan_bits : rounded) >> 16);
}

}  // namespace kvant::core
