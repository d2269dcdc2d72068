#pragma once

#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/x86/avx2_vectors.h"

// Shuffles look up 16 entries and give zero for a negative index. So a code's entry is the XOR of
// the differences between the table's sixteenths, up to the one that holds it.
namespace kvant::core::cpu {

// Several vectors share each load of a difference.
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
             same_bits<U8>(_mm256_shuffle_epi8(entries, Avx2Vectors::raw(index[v]))));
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

}  // namespace kvant::core::cpu
