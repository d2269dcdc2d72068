#pragma once

#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/x86/avx2_vectors.h"

// Tables from bytes to bytes.
namespace kvant::core::cpu {

// Shuffles look up 16 entries and give zero for a negative index. So a code's entry is the XOR of
// the differences between the table's sixteenths, up to the one that holds it. Several vectors
// share each load of a difference.
template <int Vectors, class Store>
KVANT_FUNCTOR void lookup_vectors(const __m128i* differences, const std::uint8_t* input,
                                  const Store& put) {
  using U8 = Avx2Vectors::U8;
  U8 index[Vectors];
  U8 halves[2][Vectors] = {};
  KVANT_UNROLLED for (int v = 0; v < Vectors; ++v) index[v] =
      load<U8>(input + v * sizeof(U8)) & 0x7f;
  // Or the compiler loads all sixteen ahead of the loop, and has no registers for them.
  asm volatile("" : "+r"(differences));
  KVANT_UNROLLED for (int i = 0; i < 16; ++i) {
    const __m256i entries = _mm256_broadcastsi128_si256(differences[i / 2 + i % 2 * 8]);
    KVANT_UNROLLED for (int v = 0; v < Vectors; ++v) {
      forget(halves[i % 2][v] ^=
             bit_cast<U8>(_mm256_shuffle_epi8(entries, Avx2Vectors::raw(index[v]))));
      if (i % 2 == 1 && i < 15) forget(index[v] -= 16);
    }
  }
  KVANT_UNROLLED for (int v = 0; v < Vectors; ++v) {
    put(v * Count{sizeof(U8)},
        _mm256_blendv_epi8(Avx2Vectors::raw(halves[0][v]), Avx2Vectors::raw(halves[1][v]),
                           load<__m256i>(input + v * sizeof(U8))));
  }
}

template <class V>
void lookup_by_shuffles(const std::uint8_t* table, const std::uint8_t* input, std::uint8_t* output,
                        Count count) {
  constexpr Count vector = sizeof(__m256i);
  __m128i differences[16];
  const auto sixteenth = [&](Count i) KVANT_INLINE_LAMBDA { return load<__m128i>(table + 16 * i); };
  KVANT_UNROLLED for (Count i = 0; i < 16; ++i) differences[i] =
      i % 8 == 0 ? sixteenth(i) : sixteenth(i) ^ sixteenth(i - 1);
  Count at = 0;
  for (; at + 3 * vector <= count; at += 3 * vector) {
    lookup_vectors<3>(differences, input + at,
                      [&](Count place, __m256i entries)
                          KVANT_INLINE_LAMBDA { store(output + at + place, entries); });
  }
  for (; at < count; at += vector) {
    lookup_vectors<1>(differences, input + at,
                      [&](Count /*place*/, __m256i entries) KVANT_INLINE_LAMBDA {
                        store_up_to<V>(output + at, entries, count - at);
                      });
  }
}

template <class V>
void apply_piecewise_linear(const PiecewiseLinear& given, const std::uint8_t* input,
                            std::uint8_t* output, Count count) {
  using U8 = typename V::U8;
  const PiecewiseLinear line = given;
  const auto change = [](__m256i distances, std::int32_t slope) KVANT_INLINE_LAMBDA {
    const __m256i whole =
        _mm256_set1_epi16(static_cast<std::int16_t>(slope / PiecewiseLinear::unit_slope));
    const __m256i fraction =
        _mm256_set1_epi16(static_cast<std::int16_t>(slope % PiecewiseLinear::unit_slope));
    const auto times_slope = [&](__m256i words) KVANT_INLINE_LAMBDA {
      return _mm256_add_epi16(_mm256_mullo_epi16(words, whole),
                              _mm256_mulhrs_epi16(words, fraction));
    };
    return _mm256_packus_epi16(times_slope(_mm256_unpacklo_epi8(distances, __m256i{})),
                               times_slope(_mm256_unpackhi_epi8(distances, __m256i{})));
  };
  const __m256i corner = V::raw(splat<U8>(line.corner));
  const auto entries = [&](Count at) KVANT_INLINE_LAMBDA {
    const __m256i codes = V::raw(load<U8>(input + at) ^ line.input_flip);
    const __m256i raised = _mm256_adds_epu8(
        V::raw(splat<U8>(line.level)), change(_mm256_subs_epu8(codes, corner), line.slope_above));
    return bit_cast<U8>(_mm256_subs_epu8(
               raised, change(_mm256_subs_epu8(corner, codes), line.slope_below))) ^
           line.output_flip;
  };
  Count at = 0;
  for (; at + Count{sizeof(U8)} <= count; at += sizeof(U8)) store(output + at, entries(at));
  if (at < count) store_up_to<V>(output + at, entries(at), count - at);
}

}  // namespace kvant::core::cpu
