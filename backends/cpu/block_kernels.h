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

// Some blocks of one panel times all rows. Weights stay in registers while the rows pass by, so
// they are unpacked once however many or few those are.
struct BlockGemm {
  BlockForm form;
  const std::uint8_t* weights = nullptr;
  Count blocks = 0;
  const void* activations = nullptr;  // [group][row]
  Count rows = 0;
  float* sums = nullptr;  // [row][the panel's columns]
  bool is_first = true;   // the sums start from zero
  // Null until the last blocks. Then clamp(sum + bias) goes there.
  float* output = nullptr;
  Count output_stride = 0;
  Count columns = 0;  // that are stored
  const float* bias = nullptr;
  float lowest = 0;
  float highest = 0;
};

// One for each width of code, and one for nonlinear codes.
inline constexpr int block_kernel_count = 7;
KVANT_FUNCTOR int block_kernel_of(const BlockForm& form) {
  return form.is_nonlinear ? 6 : (form.bits == 8 ? 5 : form.bits - 2);
}

struct BlockFamily {
  int panel_columns = 0;
  // Codes of up to this many bits are multiplied as they are, so sums must start with their zero.
  int most_unsigned_bits = 0;
  // Quantizes one row, whose groups lie `rows` apart. For groups of 16 and of 32.
  void (*quantize_groups[2])(const float* row, Count depth, int zero, void* groups,
                             Count rows) = {};
  void (*block_gemm[block_kernel_count])(const BlockGemm&) = {};
};

// The same, and quicker, for an even number of rows. May be null.
struct BlockPairsFamily {
  void (*block_gemm_of_pairs[block_kernel_count])(const BlockGemm&) = {};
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
