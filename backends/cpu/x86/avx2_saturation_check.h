#pragma once

#include "backends/cpu/x86/avx2_runs.h"

// Finds the terms with which vpmaddubsw, or a 16-bit sum of its results, might overflow. In a
// network's activations they are few.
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

KVANT_FUNCTOR bool is_zero(__m256i x) { return _mm256_testz_si256(x, x) != 0; }

// A block of codes less their centre, as int8.
struct SignedTerms {
  __m256i terms;
  __m256i cut_off;       // at most 64 in size, so any pair of these is safe
  __m256i unsafe_pairs;  // with weights of up to 255

  KVANT_FUNCTOR SignedTerms(__m256i codes, std::int32_t centre, __m256i inside) {
    const __m256i shift = _mm256_set1_epi8(static_cast<char>(128 - centre)) & inside;
    const __m256i centred = (codes ^ _mm256_set1_epi8(-128)) & inside;
    terms = _mm256_adds_epi8(centred, shift);
    cut_off = _mm256_sub_epi8(_mm256_add_epi8(centred, shift), terms);
    unsafe_pairs = _mm256_cmpgt_epi16(
        _mm256_abs_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), terms)), _mm256_set1_epi16(128));
  }

  // Each term of a pair is safe alone.
  KVANT_FUNCTOR __m256i second_terms() const { return terms & _mm256_slli_epi16(unsafe_pairs, 8); }
};

template <class V>
Survey survey(const CheckedRows& rows) {
  const Count row_blocks = (rows.depth + checked_block - 1) / checked_block;
  const Count all = rows.count * row_blocks;
  const Count blocks = clamped<Count>(all / 16, min<Count>(all, 8), 128);
  // Each lane counts the blocks in which it is safe.
  __m256i safe[run_levels + 1] = {};
  const auto count_zeros = [](__m256i& counts, __m256i marks) KVANT_INLINE_LAMBDA {
    counts = _mm256_sub_epi16(counts, _mm256_cmpeq_epi16(marks, __m256i{}));
  };
  // Down the rows evenly, and across each row's blocks in turn.
  const Count row_step = (rows.count << 8) / blocks;
  for (Count i = 0, block = 0; i < blocks; ++i, block = block + 1 < row_blocks ? block + 1 : 0) {
    const Count at = block * checked_block;
    const auto codes = load<__m256i>(rows.codes + (i * row_step >> 8) * rows.depth + at);
    __m256i sizes = codes & first_bytes(rows.depth - at);
    if (rows.centre != 0) {
      const SignedTerms centred(codes, rows.centre, first_bytes(rows.depth - at));
      count_zeros(safe[run_levels], centred.unsafe_pairs | centred.cut_off);
      sizes = _mm256_abs_epi8(centred.terms);
    }
    __m256i energy = pair_energies(sizes);
    KVANT_UNROLLED for (int level = 0; level < run_levels; ++level) {
      if (level > 0) energy = _mm256_adds_epu16(energy, other_half(energy, level));
      count_zeros(safe[level], excess_energy(energy, rows.energies[block], level));
    }
  }
  const auto unsafe = [&](__m256i counts) KVANT_INLINE_LAMBDA {
    const auto quarters = _mm256_sad_epu8(counts, __m256i{});
    return blocks * checked_block / 2 - (quarters[0] + quarters[1] + quarters[2] + quarters[3]);
  };
  Survey found{blocks, rows.centre != 0 ? unsafe(safe[run_levels]) : 0};
  KVANT_UNROLLED for (int level = 0; level < run_levels; ++level) found.unsafe_sums[level] =
      unsafe(safe[level]) >> level;
  return found;
}

template <class V>
KVANT_FUNCTOR void add_outlier(const CheckedRows& rows, Count& count, Count row, Count step,
                               std::int32_t terms) {
  const auto start = static_cast<std::int32_t>((row + 1) * CheckedRows::panel_columns);
  const auto term = [&](int i)
                        KVANT_INLINE_LAMBDA { return static_cast<std::int8_t>(terms >> 8 * i); };
  rows.outliers[count++] = {start, static_cast<std::int32_t>(step), terms,
                            rows.start_offsets[row] != 0 ? -1 : 0,
                            128 * (term(0) + term(1) + term(2) + term(3))};
  rows.start_offsets[row] = start;
}

// Checks the row tile as one line, so that short rows fill the vectors.
template <class V>
[[gnu::noinline]] Count check_pairs(const CheckedRows& given) {
  using I32 = typename V::I32;
  const CheckedRows rows = given;
  const Count total = rows.count * rows.depth;
  Count count = 0;
  for (Count at = 0; at < total; at += checked_block) {
    const SignedTerms block(load<__m256i>(rows.codes + at), rows.centre, _mm256_set1_epi8(-1));
    store(rows.terms + at, block.terms);
    if (__builtin_expect(is_zero(block.unsafe_pairs | block.cut_off), 1)) continue;

    store(rows.terms + at, block.terms ^ block.second_terms());
    const I32 parts[] = {bit_cast<I32>(block.second_terms()), bit_cast<I32>(block.cut_off)};
    // Two bits for each step, so that the outliers stay in the order of their rows.
    unsigned marks = _mm256_movemask_epi8(
        bit_cast<__m256i>(((parts[0] != 0) & 0x80) | ((parts[1] != 0) & 0x8000)));
    for (; marks != 0; marks &= marks - 1) {
      const int mark = __builtin_ctz(marks);
      const auto term = static_cast<std::uint32_t>(at + (mark & ~3));
      if (term >= total) break;
      const std::uint32_t row = term / static_cast<std::uint32_t>(rows.depth);
      add_outlier<V>(rows, count, row, (term - row * rows.depth) / 4, parts[mark & 1][mark / 4]);
    }
    // Gives up early where they come far too thick.
    if (count * total > rows.most_outliers * min(total, at + at + total / 4)) return -1;
  }
  return count;
}

// Marks the largest terms of each sum that has `excess`, but never both of a pair.
KVANT_FUNCTOR __m256i largest_terms(__m256i sizes, __m256i excess, int level) {
  const __m256i first = sizes & _mm256_set1_epi16(0xff);
  const __m256i larger = _mm256_max_epu16(first, _mm256_srli_epi16(sizes, 8));
  const __m256i largest = fold_runs(larger, level, [](__m256i a, __m256i b) KVANT_INLINE_LAMBDA {
    return _mm256_max_epu16(a, b);
  });
  const __m256i which = _mm256_cmpeq_epi16(first, larger) ^ _mm256_set1_epi16(-0x100);
  return which & _mm256_cmpeq_epi16(larger, largest) & ~_mm256_cmpeq_epi16(excess, __m256i{});
}

KVANT_FUNCTOR __m256i run_excess(__m256i sizes, const WeightEnergies& weights, int level) {
  const auto add = [](__m256i a, __m256i b) KVANT_INLINE_LAMBDA { return _mm256_adds_epu16(a, b); };
  return excess_energy(fold_runs(pair_energies(sizes), level, add), weights, level);
}

// Moves terms of a block to the outliers, of which there are `count`, until all its sums are safe.
template <class V, bool Signed>
KVANT_FUNCTOR __m256i make_safe(const CheckedRows& rows, Count& count, Count row, Count at,
                                __m256i codes, __m256i inside, int level) {
  const auto add_outliers = [&](__m256i taken) KVANT_INLINE_LAMBDA {
    const auto steps = bit_cast<typename V::I32>(taken);
    for (unsigned marks = _mm256_movemask_ps(bit_cast<__m256>(steps != 0)); marks != 0;
         marks &= marks - 1) {
      add_outlier<V>(rows, count, row, at / 4 + __builtin_ctz(marks), steps[__builtin_ctz(marks)]);
    }
  };
  __m256i terms = codes & inside;
  if constexpr (Signed) {
    const SignedTerms block(codes, rows.centre, inside);
    terms = block.terms ^ block.second_terms();
    add_outliers(block.second_terms());
    add_outliers(block.cut_off);
  }
  for (;;) {
    const __m256i sizes = Signed ? _mm256_abs_epi8(terms) : terms;
    const __m256i excess = run_excess(sizes, rows.energies[at / checked_block], level);
    if (is_zero(excess)) return terms;
    const __m256i taken = terms & largest_terms(sizes, excess, level);
    terms ^= taken;
    add_outliers(taken);
  }
}

template <class V, bool Signed, int Level>
[[gnu::noinline]] Count check_runs(const CheckedRows& rows) {
  const Count depth = rows.depth;
  const Count pitch = rows.pitch;
  const std::int32_t centre = rows.centre;
  const Count apart = rows.corrections - rows.terms;
  const __m256i inside_last = first_bytes(depth - (pitch - checked_block));
  const std::uint8_t* line = rows.codes;
  std::byte* output = rows.terms;
  Count count = 0;
  for (Count row = 0, end = rows.count; row < end; ++row, line += depth, output += pitch) {
    const WeightEnergies* energies = rows.energies;
    for (Count at = 0; at < pitch; at += checked_block, ++energies) {
      const auto codes = load<__m256i>(line + at);
      const __m256i inside = at + checked_block <= depth ? _mm256_set1_epi8(-1) : inside_last;
      const SignedTerms block(codes, centre, inside);
      __m256i terms = Signed ? block.terms : codes & inside;
      __m256i faults = run_excess(Signed ? _mm256_abs_epi8(terms) : terms, *energies, Level);
      if constexpr (Signed) faults |= block.unsafe_pairs | block.cut_off;
      if (__builtin_expect(!is_zero(faults), 0)) {
        terms = make_safe<V, Signed>(rows, count, row, at, codes, inside, Level);
        if (count > rows.most_outliers) return -1;
      }
      store(output + at, terms);
      if constexpr (Signed) {
        store(output + at + apart, fold_runs(_mm256_maddubs_epi16(_mm256_set1_epi8(-128), terms),
                                             Level, [](__m256i a, __m256i b) KVANT_INLINE_LAMBDA {
                                               return _mm256_add_epi16(a, b);
                                             }));
      }
    }
  }
  return count;
}

template <class V>
Count check_saturation(const CheckedRows& rows) {
  memset(rows.start_offsets, 0, rows.count * sizeof *rows.start_offsets);
  if (rows.saturation_check == SaturationCheck::pairs) return check_pairs<V>(rows);
  if (rows.saturation_check == SaturationCheck::signed_runs)
    return rows.level == 2 ? check_runs<V, true, 2>(rows) : check_runs<V, true, 3>(rows);
  if (rows.level < 2)
    return rows.level == 0 ? check_runs<V, false, 0>(rows) : check_runs<V, false, 1>(rows);
  return rows.level == 2 ? check_runs<V, false, 2>(rows) : check_runs<V, false, 3>(rows);
}

}  // namespace kvant::core::cpu
