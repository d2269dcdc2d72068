#pragma once

#include "backends/cpu/x86/avx2_vectors.h"

// vpmaddubsw adds two products of bytes, and saturates at 16 bits. With weights of up to 255 it is
// exact wherever the two terms add up to at most 128 in size. Nearly all of a network's activations
// do, once they are counted from near their zero point. These kernels see to the rest.
namespace kvant::core::cpu {

template <class V>
void gather_rows(const Rows& given, std::uint8_t* output) {
  using U8 = typename V::U8;
  const Rows rows = given;
  for (Count row = 0; row < rows.count; ++row) {
    for (Count segment = 0; segment < rows.segments; ++segment, output += rows.length) {
      const std::byte* from = rows.base + rows.offsets[row] + rows.segment_offsets[segment];
      for (Count at = 0; at < rows.length; at += sizeof(U8))
        store(output + at, load<U8>(from + at));
    }
  }
}

// Returns their number, or -1.
template <class V>
KVANT_FUNCTOR Count find_outliers(const ScreenedRows& rows) {
  using I32 = typename V::I32;
  const Count total = rows.count * rows.depth;
  const __m256i shift = _mm256_set1_epi8(static_cast<char>(128 - rows.centre));
  Count count = 0;
  std::int32_t last_start = 0;
  for (Count at = 0; at < total; at += sizeof shift) {
    const __m256i centred = load<__m256i>(rows.codes + at) ^ _mm256_set1_epi8(-128);
    const __m256i terms = _mm256_adds_epi8(centred, shift);
    // At most 64 in size, so any pair of these is safe.
    const __m256i cut_off = _mm256_sub_epi8(_mm256_add_epi8(centred, shift), terms);
    const __m256i pairs = _mm256_abs_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), terms));
    const __m256i unsafe = _mm256_cmpgt_epi16(pairs, _mm256_set1_epi16(128));
    store(rows.terms + at, terms);
    if (__builtin_expect(_mm256_testz_si256(unsafe | cut_off, unsafe | cut_off), 1)) continue;

    // Each term of a pair is safe alone.
    const __m256i second_terms = terms & _mm256_slli_epi16(unsafe, 8);
    store(rows.terms + at, terms ^ second_terms);
    const I32 parts[] = {same_bits<I32>(second_terms), same_bits<I32>(cut_off)};
    // Two bits for each step, so that the outliers stay in the order of their rows.
    unsigned marks = _mm256_movemask_epi8(
        same_bits<__m256i>(((parts[0] != 0) & 0x80) | ((parts[1] != 0) & 0x8000)));
    for (; marks != 0; marks &= marks - 1) {
      const int mark = __builtin_ctz(marks);
      const auto term = static_cast<std::uint32_t>(at + (mark & ~3));
      if (term >= total) break;
      const std::uint32_t row = term / static_cast<std::uint32_t>(rows.depth);
      const auto start = static_cast<std::int32_t>((row + 1) * ScreenedRows::panel_columns);
      rows.start_offsets[row] = start;
      rows.outliers[count++] = {start, static_cast<std::int32_t>((term - row * rows.depth) / 4),
                                parts[mark & 1][mark / 4], start == last_start ? -1 : 0};
      last_start = start;
    }
    // Gives up early where they come far too thick.
    if (count * total > rows.most_outliers * at_most(total, at + at + total / 4)) return -1;
  }
  return count;
}

template <class V>
void screen(ScreenedRows& given) {
  using U32 = typename V::U32;
  ScreenedRows rows = given;
  memset(rows.start_offsets, 0, rows.count * sizeof *rows.start_offsets);
  rows.outlier_count = find_outliers<V>(rows);
  if (rows.outlier_count < 0) {
    rows.centre = 128;
    memset(rows.start_offsets, 0, rows.count * sizeof *rows.start_offsets);
  }
  // The weights' zero point times the sum of a row's terms. All of this wraps around.
  const auto centres = static_cast<std::uint32_t>(rows.centre * rows.depth);
  for (Count row = 0; row < rows.count; row += V::lanes) {
    store(rows.row_terms + row, (centres - load<U32>(rows.row_terms + row)) *
                                    static_cast<std::uint32_t>(rows.weight_zero_point));
  }
  given.centre = rows.centre;
  given.outlier_count = rows.outlier_count;
}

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
                std::byte* panel, std::int32_t* sums) {
  using I32 = typename V::I32;
  const Count step_bytes = (columns > V::lanes ? 2 : 1) * Count{sizeof(I32)};
  for (Count first = 0; first < columns; first += V::lanes, panel += sizeof(I32)) {
    I32 total{};
    for (Count at = 0; at < depth; at += sizeof(I32)) {
      __m256i words[8];
      KVANT_UNROLLED for (int c = 0; c < 8; ++c) words[c] = V::raw(
          load<typename V::U8>(weights + at_most(first + c, columns - 1) * depth + at) ^ flip);
      transpose_words(words);
      KVANT_UNROLLED for (Count step = 0; step < 8; ++step) {
        if (at + 4 * step >= depth) break;
        store(panel + (at / 4 + step) * step_bytes, words[step]);
        total = V::dot(total, same_bits<I32>(words[step]), splat<I32>(0x01010101));
      }
    }
    store(sums + first, total);
  }
}

template <class V>
void widen_panel(const std::byte* panel, int vectors, Count depth, std::int32_t zero_point,
                 std::byte* output) {
  constexpr Count size = sizeof(__m256i);
  const __m256i zero = _mm256_set1_epi16(static_cast<std::int16_t>(zero_point));
  const __m256i first_pair = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, -128, 1, -128, 4, -128, 5, -128, 8, -128, 9, -128, 12, -128, 13, -128));
  const __m256i second_pair = _mm256_add_epi8(first_pair, _mm256_set1_epi8(2));
  for (Count step = 0; step < depth / 4; ++step, output += vectors * size) {
    for (Count v = 0; v < vectors; ++v, panel += size, output += size) {
      const auto bytes = load<__m256i>(panel);
      store(output, _mm256_sub_epi16(_mm256_shuffle_epi8(bytes, first_pair), zero));
      store(output + vectors * size,
            _mm256_sub_epi16(_mm256_shuffle_epi8(bytes, second_pair), zero));
    }
  }
}

}  // namespace kvant::core::cpu
