#pragma once

// GCC 12 takes the undefined vectors inside its own intrinsics for mistakes.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {

struct Avx512Vectors {
  using I32 = std::int32_t __attribute__((vector_size(64)));
  using U32 = std::uint32_t __attribute__((vector_size(64)));
  using F32 = float __attribute__((vector_size(64)));
  using U8 = std::uint8_t __attribute__((vector_size(64)));
  static constexpr int lanes = 16;

  template <class Vector>
  KVANT_FUNCTOR static __m512i raw(Vector vector) {
    return bit_cast<__m512i>(vector);
  }

  // Packing and unpacking work within 128-bit quarters; this order of words undoes that.
  KVANT_FUNCTOR static __m512i transpose_words(__m512i x) {
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), x);
  }

  // Byte i of each of four vectors, as one word. They must have been through `transpose_words`.
  KVANT_FUNCTOR static void zip_bytes(const __m512i* four, __m512i* words) {
    const __m512i upper[] = {_mm512_unpacklo_epi8(four[0], four[1]),
                             _mm512_unpackhi_epi8(four[0], four[1])};
    const __m512i lower[] = {_mm512_unpacklo_epi8(four[2], four[3]),
                             _mm512_unpackhi_epi8(four[2], four[3])};
    KVANT_UNROLLED for (Count i = 0; i < 2; ++i) {
      words[2 * i] = _mm512_unpacklo_epi16(upper[i], lower[i]);
      words[2 * i + 1] = _mm512_unpackhi_epi16(upper[i], lower[i]);
    }
  }

  KVANT_FUNCTOR static I32 add_product(I32 sums, I32 a, I32 b) {
    return bit_cast<I32>(_mm512_add_epi32(raw(sums), _mm512_mullo_epi32(raw(a), raw(b))));
  }
  KVANT_FUNCTOR static F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
  KVANT_FUNCTOR static __m512d fma(__m512d a, __m512d b, __m512d c) {
    return _mm512_fmadd_pd(a, b, c);
  }
  KVANT_FUNCTOR static I32 widen(const std::uint8_t* bytes) {
    return bit_cast<I32>(_mm512_cvtepu8_epi32(load<__m128i>(bytes)));
  }
  KVANT_FUNCTOR static F32 widen_halves(const void* halves) {
    return _mm512_cvtph_ps(load<__m256i>(halves));
  }
  KVANT_FUNCTOR static F32 widen_bfloats(const void* halves) {
    return bit_cast<F32>(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load<__m256i>(halves)), 16));
  }
  KVANT_FUNCTOR static U8 look_up(const std::uint8_t* sixteen, U8 indexes) {
    return bit_cast<U8>(
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(sixteen)), raw(indexes)));
  }
  KVANT_FUNCTOR static std::int32_t largest(I32 x) { return _mm512_reduce_max_epi32(raw(x)); }

  template <int Parts, int Part>
  KVANT_FUNCTOR static void store_part(void* to, U8 bytes, Count count) {
    const std::uint64_t mask = _bzhi_u64(~0ULL, static_cast<unsigned>(count));
    if constexpr (Parts == 1) {
      // A later load cannot take its bytes straight from a masked store.
      if (count == 64) return store(to, bytes);
      _mm512_mask_storeu_epi8(to, mask, raw(bytes));
    } else if constexpr (Parts == 2) {
      _mm256_mask_storeu_epi8(to, static_cast<__mmask32>(mask),
                              _mm512_extracti64x4_epi64(raw(bytes), Part));
    } else if (__builtin_constant_p(count) && count == 16) {
      store(to, _mm512_extracti32x4_epi32(raw(bytes), Part));
    } else {
      _mm_mask_storeu_epi8(to, static_cast<__mmask16>(mask),
                           _mm512_extracti32x4_epi32(raw(bytes), Part));
    }
  }

  // Saturating packs do the clamping to 0..255.
  class Narrowing {
   public:
    KVANT_FUNCTOR explicit Narrowing(ByteCodes codes)
        : zero_point_(_mm512_set1_epi16(codes.zero_point)),
          codes_(codes),
          is_plain_(codes.flip == 0 && codes.lowest == 0 && codes.highest == 255) {}

    KVANT_FUNCTOR U8 operator()(F32 a, F32 b, F32 c, F32 d) const {
      const auto bytes =
          bit_cast<U8>(transpose_words(_mm512_packus_epi16(words(a, b), words(c, d))));
      if (__builtin_expect(is_plain_, 1)) return bytes;
      return clamped(bytes, splat<U8>(codes_.lowest), splat<U8>(codes_.highest)) ^ codes_.flip;
    }

   private:
    KVANT_FUNCTOR __m512i words(F32 a, F32 b) const {
      return _mm512_adds_epi16(_mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b)),
                               zero_point_);
    }

    __m512i zero_point_;
    ByteCodes codes_;
    bool is_plain_;
  };
};

}  // namespace kvant::core::cpu
