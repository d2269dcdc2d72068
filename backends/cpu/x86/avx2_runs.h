#pragma once

#include "backends/cpu/checked_kernels.h"
#include "backends/cpu/x86/avx2_vectors.h"

// Bounds on the 16-bit sums of runs. A vector is a block of terms, and a 16-bit lane a pair.
namespace kvant::core::cpu {

KVANT_FUNCTOR __m256i first_bytes(Count count) {
  return _mm256_cmpgt_epi8(_mm256_set1_epi8(static_cast<char>(min(count, checked_block))),
                           _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908,
                                              0x1716151413121110, 0x1f1e1d1c1b1a1918));
}

// Swaps the two halves of each run of `level`.
KVANT_FUNCTOR __m256i other_half(__m256i steps, int level) {
  if (level == 1) return _mm256_shuffle_epi32(steps, 0xb1);
  return level == 2 ? _mm256_shuffle_epi32(steps, 0x4e)
                    : _mm256_permute2x128_si256(steps, steps, 1);
}

// Gives each pair the result for its whole run.
template <class Fold>
KVANT_FUNCTOR __m256i fold_runs(__m256i pairs, int level, const Fold& fold) {
  KVANT_UNROLLED for (int i = 1; i < run_levels; ++i) {
    if (i > level) break;
    pairs = fold(pairs, other_half(pairs, i));
  }
  return pairs;
}

// At least a quarter of the sum of two squares. Sums of these saturate.
KVANT_FUNCTOR __m256i pair_energies(__m256i sizes) {
  return _mm256_maddubs_epi16(sizes, _mm256_avg_epu8(_mm256_avg_epu8(sizes, __m256i{}), __m256i{}));
}

// With less than this, a saturated energy of terms could pass.
inline constexpr std::int16_t least_weight_energy = 1024;

// Not zero where a sum might overflow. Elsewhere its square is below 16 * 1023 * 2^16 < 32767^2.
KVANT_FUNCTOR __m256i excess_energy(__m256i of_terms, const WeightEnergies& weights, int level) {
  return _mm256_subs_epu16(_mm256_mulhi_epu16(of_terms, load<__m256i>(weights.by_level[level])),
                           _mm256_set1_epi16(1022));
}

}  // namespace kvant::core::cpu
