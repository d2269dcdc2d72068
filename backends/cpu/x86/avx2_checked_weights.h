#pragma once

#include "backends/cpu/x86/avx2_runs.h"

// Prepares weights for checked products.
namespace kvant::core::cpu {

KVANT_FUNCTOR void transpose_words(__m256i (&x)[8]) {
  __m256i y[8];
  KVANT_UNROLLED for (int i = 0; i < 8; i += 2) {
    y[i] = _mm256_unpacklo_epi32(x[i], x[i + 1]);
    y[i + 1] = _mm256_unpackhi_epi32(x[i], x[i + 1]);
  }
  KVANT_UNROLLED for (int i = 0; i < 4; ++i) {
    const auto quads = [&](int first) KVANT_INLINE_LAMBDA {
      return i % 2 == 0 ? _mm256_unpacklo_epi64(y[first + i / 2], y[first + i / 2 + 2])
                        : _mm256_unpackhi_epi64(y[first + i / 2], y[first + i / 2 + 2]);
    };
    x[i] = _mm256_permute2x128_si256(quads(0), quads(4), 0x20);
    x[i + 4] = _mm256_permute2x128_si256(quads(0), quads(4), 0x31);
  }
}

// The last column fills the rest of its vector.
template <class V>
void pack_panel(const std::uint8_t* weights, Count columns, Count depth, std::uint8_t flip,
                std::uint8_t sum_flip, std::byte* panel, std::int32_t* sums) {
  using I32 = typename V::I32;
  const Count step_bytes = (columns > V::lanes ? 2 : 1) * Count{sizeof(I32)};
  const __m256i other_flip = _mm256_set1_epi8(static_cast<char>(flip ^ sum_flip));
  for (Count first = 0; first < columns; first += V::lanes, panel += sizeof(I32)) {
    I32 total{};
    for (Count at = 0; at < depth; at += sizeof(I32)) {
      __m256i words[8];
      KVANT_UNROLLED for (int c = 0; c < 8; ++c) words[c] = V::raw(
          load<typename V::U8>(weights + min(first + c, columns - 1) * depth + at) ^ sum_flip);
      transpose_words(words);
      KVANT_UNROLLED for (Count step = 0; step < 8; ++step) {
        if (at + 4 * step >= depth) break;
        store(panel + (at / 4 + step) * step_bytes, words[step] ^ other_flip);
        total = V::dot(total, bit_cast<I32>(words[step]), splat<I32>(0x01010101));
      }
    }
    store(sums + first, total);
  }
}

template <class V>
void weigh(const std::uint8_t* weights, Count columns, Count depth, std::uint8_t flip,
           bool for_unsigned_terms, WeightEnergies* energies) {
  for (Count at = 0; at < depth; at += checked_block, ++energies) {
    const __m256i inside = first_bytes(depth - at);
    __m256i most[run_levels];
    KVANT_UNROLLED for (int level = 0; level < run_levels; ++level) most[level] =
        load<__m256i>(energies->by_level[level]);
    const auto add = [&](__m256i sizes) KVANT_INLINE_LAMBDA {
      __m256i energy = pair_energies(sizes);
      KVANT_UNROLLED for (int level = 0; level < run_levels; ++level) {
        if (level > 0) energy = _mm256_adds_epu16(energy, other_half(energy, level));
        most[level] = _mm256_max_epu16(most[level], energy);
      }
    };
    for (Count column = 0; column < columns; ++column) {
      const __m256i block =
          V::raw(load<typename V::U8>(weights + column * depth + at) ^ flip) & inside;
      const __m256i positive = for_unsigned_terms ? _mm256_max_epi8(block, __m256i{}) : __m256i{};
      if (for_unsigned_terms) add(positive);
      add(_mm256_abs_epi8(block) ^ positive);
    }
    KVANT_UNROLLED for (int level = 0; level < run_levels; ++level)
        store(energies->by_level[level],
              _mm256_max_epu16(most[level], _mm256_set1_epi16(least_weight_energy)));
  }
}

template <class V>
void widen_panel(const std::byte* panel, int vectors, Count depth, std::uint8_t flip,
                 std::int32_t zero_point, std::byte* output) {
  constexpr Count size = sizeof(__m256i);
  const __m256i zero = _mm256_set1_epi16(static_cast<std::int16_t>(zero_point));
  const __m256i first_pair = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, -128, 1, -128, 4, -128, 5, -128, 8, -128, 9, -128, 12, -128, 13, -128));
  const __m256i second_pair = _mm256_add_epi8(first_pair, _mm256_set1_epi8(2));
  for (Count step = 0; step < depth / 4; ++step, output += vectors * size) {
    for (Count v = 0; v < vectors; ++v, panel += size, output += size) {
      const __m256i bytes = V::raw(load<typename V::U8>(panel) ^ flip);
      store(output, _mm256_sub_epi16(_mm256_shuffle_epi8(bytes, first_pair), zero));
      store(output + vectors * size,
            _mm256_sub_epi16(_mm256_shuffle_epi8(bytes, second_pair), zero));
    }
  }
}

}  // namespace kvant::core::cpu
