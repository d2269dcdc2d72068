#pragma once

#include "tensor/scalar.h"

// The arithmetic of weights in blocks, and of their products with 8-bit activations.
namespace kvant::core {

// Activations are quantized in runs of this many.
inline constexpr int run_terms = 32;
inline constexpr int most_block_terms = 256;

// What IQ4_NL's and IQ4_XS's codes stand for, plus 128.
inline constexpr std::uint8_t nonlinear_codes[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                                     129, 141, 153, 166, 181, 197, 217, 241};

// What all kinds of block unpack to. A block is groups of 16 or 32 terms, and in each group
//   real = group's scale * (code - zero) + group's offset.
struct BlockForm {
  // Small integers beside the block's scale and minimum.
  enum class Fields : std::uint8_t {
    none,             // the scale and the minimum are those of the one group
    scales,           // a factor of the scale for each group
    scales_and_mins,  // and then one of the minimum for each, to give what is subtracted
    zero_point,       // one, in place of `zero`
  };

  int terms = run_terms;
  int bits = 4;
  int zero = 0;
  bool has_min = false;
  Fields fields = Fields::none;
  int field_bits = 0;
  int field_zero = 0;  // of the scales
  bool is_nonlinear = false;
  bool has_float_scale = false;  // or else it is a half, as the minimum always is

  KVANT_FUNCTOR static constexpr int group_of(int code_bits) {
    return code_bits < 4 || code_bits == 6 ? 16 : 32;
  }
  KVANT_FUNCTOR int group() const { return group_of(bits); }
  KVANT_FUNCTOR int groups() const { return terms / group(); }
  KVANT_FUNCTOR bool has_offsets() const { return has_min || fields == Fields::zero_point; }
  KVANT_FUNCTOR int field_count() const {
    if (fields == Fields::none || fields == Fields::zero_point)
      return fields == Fields::none ? 0 : 1;
    return fields == Fields::scales ? groups() : 2 * groups();
  }

  // `field(i, zero)` gives that field less `zero`. `F` is a float or a vector of them.
  template <class F, class Field>
  KVANT_FUNCTOR F group_scale(F scale, int index, const Field& field) const {
    if (fields == Fields::none || fields == Fields::zero_point) return scale;
    return scale * field(index, field_zero);
  }
  template <class F, class Field>
  KVANT_FUNCTOR F group_offset(F scale, F minimum, int group_count, int index,
                               const Field& field) const {
    if (fields == Fields::zero_point) return -(scale * field(0, zero));
    return fields == Fields::none ? minimum : -(minimum * field(group_count + index, 0));
  }

  bool operator==(const BlockForm&) const = default;
};

// Those of the block types, in the order of `DType`. The last four are for codes whose scales lie
// apart, and stand for any `terms` and either kind of scale.
inline constexpr int block_type_count = 12;
inline constexpr int block_form_count = 16;
// clang-format off
inline constexpr BlockForm block_forms[block_form_count] = {
    /* q4_0 */ {32, 4, 8},
    /* q4_1 */ {32, 4, 0, true},
    /* q5_0 */ {32, 5, 16},
    /* q5_1 */ {32, 5, 0, true},
    /* q8_0 */ {32, 8, 128},
    /* q2_k */ {256, 2, 0, true, BlockForm::Fields::scales_and_mins, 4},
    /* q3_k */ {256, 3, 4, false, BlockForm::Fields::scales, 6, 32},
    /* q4_k */ {256, 4, 0, true, BlockForm::Fields::scales_and_mins, 6},
    /* q5_k */ {256, 5, 0, true, BlockForm::Fields::scales_and_mins, 6},
    /* q6_k */ {256, 6, 32, false, BlockForm::Fields::scales, 8, 128},
    /* iq4_nl */ {32, 4, 128, false, BlockForm::Fields::none, 0, 0, true},
    /* iq4_xs */ {256, 4, 128, false, BlockForm::Fields::scales, 6, 32, true},
    {32, 4, 8},
    {32, 4, 8, false, BlockForm::Fields::zero_point, 4},
    {32, 8, 128},
    {32, 8, 128, false, BlockForm::Fields::zero_point, 8},
};
// clang-format on

// Kernels are compiled for each of them, with `known_form` in place of the form that they are
// given.
inline int block_form_index(const BlockForm& form) {
  for (int index = 0; index < block_type_count; ++index) {
    if (form == block_forms[index]) return index;
  }
  return block_type_count + form.bits / 8 * 2 + (form.has_offsets() ? 1 : 0);
}

template <int Index>
KVANT_FUNCTOR BlockForm known_form(const BlockForm& given) {
  constexpr BlockForm known = block_forms[Index];
  BlockForm form = known;
  if constexpr (Index >= block_type_count) {
    form.terms = given.terms;
    form.has_float_scale = given.has_float_scale;
  }
  return form;
}

// A sum of products of codes starts from the bits of this float. They then read as the float plus
// the sum, so one fused multiply-add both converts and scales it.
inline constexpr float sum_bias = 0x1.8p23F;
inline constexpr std::int32_t sum_bias_bits = 0x4b400000;
// That is exact for scales of 22 bits, so a float32 scale loses its last two.
inline constexpr std::int32_t scale_bits_mask = ~3;

KVANT_FUNCTOR float scaled_group_sum(std::int32_t sum, float scale) {
  return fused_multiply_add(bit_cast<float>(sum_bias_bits + sum), scale, scale * -sum_bias);
}

// GCC would unroll these loops before it could vectorize them.
#ifdef __CUDACC__
#define KVANT_VECTOR_LOOP
#else
#define KVANT_VECTOR_LOOP _Pragma("GCC unroll 1")
#endif

// Quantizes a run of activations to -127..127, and returns their scale. That is NaN if any of them
// is not finite.
KVANT_FUNCTOR float quantize_run(const float* __restrict x, std::int8_t* __restrict codes) {
  std::int32_t largest_bits = 0;
  KVANT_VECTOR_LOOP
  for (int i = 0; i < run_terms; ++i)
    largest_bits = max(largest_bits, bit_cast<std::int32_t>(x[i]) & INT32_MAX);
  const auto largest = bit_cast<float>(largest_bits);
  const float factor = largest >= 0x1p-100F ? 127 / largest : 0;
  KVANT_VECTOR_LOOP
  for (int i = 0; i < run_terms; ++i)
    codes[i] = static_cast<std::int8_t>(bit_cast<std::int32_t>(x[i] * factor + sum_bias));
  return largest < infinity ? largest * (1.0F / 127) : not_a_number();
}

}  // namespace kvant::core
