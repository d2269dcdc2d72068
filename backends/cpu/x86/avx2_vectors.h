#pragma once

#include <immintrin.h>

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

// What `avx2` and `avxvnni` share: all but the dot product.
struct Avx2Vectors {
  using I32 = std::int32_t __attribute__((vector_size(32)));
  using U32 = std::uint32_t __attribute__((vector_size(32)));
  using U16 = std::uint16_t __attribute__((vector_size(32)));
  using F32 = float __attribute__((vector_size(32)));
  using U8 = std::uint8_t __attribute__((vector_size(32)));
  static constexpr int lanes = 8;
  static constexpr int tile_rows[] = {8, 6, 0, 0};
  static constexpr int panel_vectors = 1;
  static constexpr int half_sums = 12;
  static constexpr int interleaved_vectors = 3;

  template <class Vector>
  KVANT_FUNCTOR static __m256i raw(Vector vector) {
    return bit_cast<__m256i>(vector);
  }

  KVANT_FUNCTOR static I32 add_product(I32 sums, I32 a, I32 b) {
    return bit_cast<I32>(_mm256_add_epi32(raw(sums), _mm256_mullo_epi32(raw(a), raw(b))));
  }
  // Adds to each sum the two products of its lane's int16, and wraps around.
  KVANT_FUNCTOR static I32 add_pairs(I32 sums, __m256i a, __m256i b) {
    return bit_cast<I32>(bit_cast<U32>(sums) + bit_cast<U32>(_mm256_madd_epi16(a, b)));
  }
  KVANT_FUNCTOR static F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
  KVANT_FUNCTOR static __m256d fma(__m256d a, __m256d b, __m256d c) {
    return _mm256_fmadd_pd(a, b, c);
  }
  KVANT_FUNCTOR static I32 widen(const std::uint8_t* bytes) {
    return bit_cast<I32>(
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes))));
  }
  KVANT_FUNCTOR static F32 widen_halves(const void* halves) {
    return _mm256_cvtph_ps(load<__m128i>(halves));
  }
  KVANT_FUNCTOR static F32 widen_bfloats(const void* halves) {
    return bit_cast<F32>(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(halves)), 16));
  }
  KVANT_FUNCTOR static U8 look_up(const std::uint8_t* sixteen, U8 indexes) {
    return bit_cast<U8>(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(sixteen)), raw(indexes)));
  }

  KVANT_FUNCTOR static std::int32_t largest(I32 x) {
    __m128i best =
        _mm_max_epi32(_mm256_castsi256_si128(raw(x)), _mm256_extracti128_si256(raw(x), 1));
    best = _mm_max_epi32(best, _mm_shuffle_epi32(best, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(best, _mm_shuffle_epi32(best, 0xb1)));
  }

  KVANT_FUNCTOR static void store_totals(const I32* four, std::int32_t* totals) {
    const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(raw(four[0]), raw(four[1])),
                                             _mm256_hadd_epi32(raw(four[2]), raw(four[3])));
    store(totals,
          _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  }

  template <int Parts, int Part>
  KVANT_FUNCTOR static void store_part(void* to, U8 bytes, Count count) {
    if constexpr (Parts == 1) {
      store_part_by_pieces<1, 0>(to, bytes, count);
    } else {
      const __m128i half = _mm256_extracti128_si256(raw(bytes), Part * 2 / Parts);
      store_part_by_pieces<Parts / 2, Part % (Parts / 2)>(to, half, count);
    }
  }

  // Saturating packs do the clamping to 0..255, and work within 128-bit halves.
  class Narrowing {
   public:
    KVANT_FUNCTOR explicit Narrowing(ByteCodes codes)
        : zero_point_(_mm256_set1_epi16(codes.zero_point)),
          codes_(codes),
          is_plain_(codes.flip == 0 && codes.lowest == 0 && codes.highest == 255) {}

    KVANT_FUNCTOR U8 operator()(F32 a, F32 b, F32 c, F32 d) const {
      const __m256i packed = _mm256_packus_epi16(words(a, b), words(c, d));
      const auto bytes = bit_cast<U8>(
          _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
      if (__builtin_expect(is_plain_, 1)) return bytes;
      return clamped(bytes, splat<U8>(codes_.lowest), splat<U8>(codes_.highest)) ^ codes_.flip;
    }

   private:
    KVANT_FUNCTOR __m256i words(F32 a, F32 b) const {
      return _mm256_adds_epi16(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)),
                               zero_point_);
    }

    __m256i zero_point_;
    ByteCodes codes_;
    bool is_plain_;
  };
};

}  // namespace kvant::core::cpu
