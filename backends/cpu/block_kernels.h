#pragma once

#include <cstddef>

#include "tensor/block_arithmetic.h"

// Micro-kernels for language models: weights in blocks, and in half precision.
namespace kvant::core::cpu {

using Count = std::ptrdiff_t;

// One row's quantized activations for one group of weights.
template <int Terms>
struct alignas(16) ActivationGroup {
  std::int8_t codes[Terms];
  std::int32_t start;  // of a sum: `sum_bias_bits`, less what the weights' zero will add
  float scale;
  float sum;  // the scale times the sum of the codes
};

// A panel is the blocks of some columns, side by side. Each block has, with one entry for each
// column in each of these rows:
//   the scale, and the minimum if there is one;
//   the fields: bytes, or rows of two nibbles and then, for 6 bits, rows of four pairs of bits;
//   for each run, a row of 32-bit words for each bit of a code.
// A word holds four neighbouring terms, one in each byte, for as many such steps as fit. Codes of
// 3, 5 and 6 bits are two planes: the low 2 or 4 bits of the whole run, and then the rest.
KVANT_FUNCTOR constexpr int low_plane_bits(int bits) { return bits < 4 ? 2 : (bits < 8 ? 4 : 8); }
KVANT_FUNCTOR int low_field_rows(const BlockForm& form) {
  return form.field_bits == 8 ? form.field_count() : (form.field_count() + 1) / 2;
}
KVANT_FUNCTOR int field_rows(const BlockForm& form) {
  return low_field_rows(form) + (form.field_bits == 6 ? form.field_count() / 4 : 0);
}

// Some blocks of a few panels times all rows. Weights stay in registers while the rows pass by, so
// they are unpacked once however many or few those are. The panels take turns block by block: a
// core reads several distant streams much faster than one.
struct BlockGemm {
  static constexpr Count spare_rows = 4;

  BlockForm form;
  const std::uint8_t* weights = nullptr;
  Count panels = 1;
  Count panel_stride = 0;
  Count blocks = 0;
  const void* activations = nullptr;  // [group][row]
  Count rows = 0;
  float* sums = nullptr;  // [panel][row][the panel's columns]
  void* spare = nullptr;  // room for `spare_rows` more of them
  bool is_first = true;   // the sums start from zero
};

// Stores clamp(sum + bias) for one panel.
struct BlockEnding {
  const float* sums = nullptr;
  Count rows = 0;
  float* output = nullptr;
  Count output_stride = 0;
  Count columns = 0;  // that are stored
  const float* bias = nullptr;
  float lowest = 0;
  float highest = 0;
};

struct BlockGemms {
  void (*by_form[block_form_count])(const BlockGemm&) = {};
};

struct BlockFamily {
  int panel_columns = 0;
  // Codes of up to this many bits are multiplied as they are, so sums must start with their zero.
  int most_unsigned_bits = 0;
  // Quantizes one row, whose groups lie `rows` apart. For groups of 16 and of 32.
  void (*quantize_groups[2])(const float* row, Count depth, int zero, void* groups,
                             Count rows) = {};
  BlockGemms block_gemm;
  void (*finish_blocks)(const BlockEnding&) = nullptr;
};

// The same, and quicker, for an even number of rows. May be null.
struct BlockPairsFamily {
  BlockGemms block_gemm_of_pairs;
  // These rearrange in place: neighbouring rows' groups before it, and one panel's sums after it.
  void (*pair_groups[2])(void* groups, Count count) = {};
  void (*unpair_sums)(float* sums, Count rows) = nullptr;
};

// Rows of floats times 32 columns of 16-bit floats, plus a bias. The weights are [term][32], in
// pages of 32 terms.
struct HalfGemm {
  static constexpr Count width = 32;

  const float* rows = nullptr;  // each starts at the first term
  Count row_stride = 0;
  Count count = 0;
  const std::uint16_t* weights = nullptr;  // at term 0
  Count page_stride = width * width;
  Count first_term = 0;
  Count end_term = 0;
  Count ahead = 0;  // how far on lie the weights to prefetch
  const float* bias = nullptr;
  float* output = nullptr;
  Count output_stride = 0;
  Count columns = width;  // that are stored
};

struct HalfGemmFamily {
  void (*half_gemm[2])(const HalfGemm&) = {};  // for float16 and bfloat16
};

}  // namespace kvant::core::cpu
