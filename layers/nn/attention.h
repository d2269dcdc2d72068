#pragma once

#include "layers/core/layer.h"
#include "tensor/elements.h"
#include "tensor/math.h"

namespace kvant::core {

// The keys from `first` up to `end`. An empty span is {0, 0}.
struct KeySpan {
  std::int32_t first = 0;
  std::int32_t end = 0;

  KVANT_FUNCTOR std::int32_t size() const { return end - first; }
};

// One use of an attention layer, as plain data that every backend shares. A *row* is one query of
// one head of one item, in the order of the output.
struct AttentionSpec {
  std::int64_t rows = 0;
  std::int64_t heads = 0;
  std::int64_t queries = 0;
  std::int64_t group_rows = 0;  // that share one head of keys and values
  std::int64_t capacity = 0;
  std::int64_t width = 0;
  std::int64_t value_width = 0;

  bool causal = false;
  std::int64_t window = 0;
  // The layer's scale is one of these two, and the other is 1.
  float score_scale = 1;
  float beta = 1;
  float soft_cap = 0;

  bool mask_is_boolean = false;
  DType length_dtype = DType::int32;
  DType position_dtype = DType::int32;
  std::int64_t mask_strides[4] = {};
  std::int64_t length_stride = 0;
  std::int64_t position_strides[2] = {};

  // The mask's element for the row's key 0.
  KVANT_FUNCTOR std::int64_t mask_start(std::int64_t row) const {
    return row / queries / heads * mask_strides[0] + row / queries % heads * mask_strides[1] +
           row % queries * mask_strides[2];
  }

  KVANT_FUNCTOR bool hides(const void* mask, std::int64_t element) const {
    return mask_is_boolean ? static_cast<const std::uint8_t*>(mask)[element] == 0
                           : static_cast<const float*>(mask)[element] == -infinity;
  }

  // From the first to the last key that the row sees. Operands that are left out are null.
  KVANT_FUNCTOR KeySpan span(std::int64_t row, const void* mask, const void* lengths,
                             const void* positions) const {
    std::int64_t first = 0;
    std::int64_t end = capacity;
    if (lengths != nullptr) {
      end = clamped<std::int64_t>(
          load_integer(length_dtype, lengths, row / queries / heads * length_stride), 0, capacity);
    }
    if (causal) {
      const std::int64_t query = row % queries;
      std::int64_t position = max<std::int64_t>(end - queries, 0) + query;
      if (positions != nullptr) {
        const std::int64_t element =
            row / queries / heads * position_strides[0] + query * position_strides[1];
        position = max<std::int64_t>(load_integer(position_dtype, positions, element), -1);
      }
      if (window > 0) first = max<std::int64_t>(position - window + 1, 0);
      end = min(end - 1, position) + 1;
    }
    if (mask != nullptr) {
      const std::int64_t start = mask_start(row);
      while (first < end && hides(mask, start + (end - 1) * mask_strides[3])) --end;
      while (first < end && hides(mask, start + first * mask_strides[3])) ++first;
    }
    if (first >= end) return {};
    return {static_cast<std::int32_t>(first), static_cast<std::int32_t>(end)};
  }

  KVANT_FUNCTOR float masked(float score, const void* mask, std::int64_t element) const {
    if (mask_is_boolean) return hides(mask, element) ? -infinity : score;
    return score + static_cast<const float*>(mask)[element];
  }

  // What the softmax reads.
  KVANT_FUNCTOR float score(std::int64_t row, std::int64_t key, const float* all_queries,
                            const float* keys, const void* mask) const {
    const float* a = all_queries + row * width;
    const float* b = keys + (row / group_rows * capacity + key) * width;
    float sum = 0;
    for (std::int64_t i = 0; i < width; ++i) sum = fused_multiply_add(a[i], b[i], sum);
    sum *= score_scale;
    if (soft_cap > 0) sum = math::tanh(sum * (1 / soft_cap)) * soft_cap;
    return mask != nullptr ? masked(sum, mask, mask_start(row) + key * mask_strides[3]) : sum;
  }

  // One element of the output. `shares` starts at the span's first key.
  KVANT_FUNCTOR float result(std::int64_t row, std::int64_t column, KeySpan span,
                             const float* shares, const float* values) const {
    const std::int64_t start = (row / group_rows * capacity + span.first) * value_width + column;
    float sum = 0;
    for (std::int64_t i = 0; i < span.size(); ++i)
      sum = fused_multiply_add(shares[i], values[start + i * value_width], sum);
    return sum + 0.0F;  // never -0, as for a matmul
  }
};

// Scaled dot-product attention, in float32: softmax(queries x keys' * scale + mask) x values.
//
//   0  queries    [items, heads, queries, width]
//   1  keys       [items, key heads, capacity, width]; each serves a group of neighbouring heads
//   2  values     [items, key heads, capacity, value width]
//   3  mask       optional; broadcast to [items, heads, queries, capacity]. Floats are added to the
//                 scores; false and minus infinity hide a key
//   4  lengths    optional integers, broadcast to [items]: how many keys are in use
//   5  positions  optional integers, broadcast to [items, queries]: where `causal` queries stand
//                 among the keys. By default at the last keys in use, or from 0 on if those are
//                 fewer than the queries
//
// A query reads only the keys and values from the first to the last that it sees, with the
// arithmetic of `MatMul` and `Softmax`. So its result depends neither on the other queries nor on
// the capacity. One that sees no key gives zeros.
struct Attention {
  static constexpr std::string_view name = "attention";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  static constexpr std::size_t mask_input = 3;
  static constexpr std::size_t lengths_input = 4;
  static constexpr std::size_t positions_input = 5;

  float scale = 1;
  bool scales_by_width = false;  // multiplies the scale by 1 / sqrt(width)
  float soft_cap = 0;            // if not 0, scores become cap * tanh(score / cap) before the mask
  bool causal = false;           // a query sees no key past its position
  std::int64_t window = 0;       // if not 0, a `causal` query sees only so many, with its own

  void fields(Fields& fields);
  void infer(Operands& operands) const;
  Kernel reference(const Operands& operands) const;
  static std::int64_t multiply_accumulates(const Operands& operands);
  AttentionSpec spec(const Operands& operands) const;
};

// Inputs 3 to 5 during one run; null where they are left out.
struct KeyLimits {
  const void* mask = nullptr;
  const void* lengths = nullptr;
  const void* positions = nullptr;

  KeyLimits(const Buffers& buffers, std::size_t input_count) {
    if (input_count > Attention::mask_input) mask = buffers.input(Attention::mask_input);
    if (input_count > Attention::lengths_input) lengths = buffers.input(Attention::lengths_input);
    if (input_count > Attention::positions_input)
      positions = buffers.input(Attention::positions_input);
  }

  KeySpan span(const AttentionSpec& spec, std::int64_t row) const {
    return spec.span(row, mask, lengths, positions);
  }
};

}  // namespace kvant::core
