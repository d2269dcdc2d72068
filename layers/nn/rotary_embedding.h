#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Where the pairs of one use of a rotary embedding lie, as plain data that every backend shares.
struct RotarySpec {
  std::int32_t length = 0;  // of a row of the input
  std::int32_t pairs = 0;
  bool interleaved = false;
  bool has_angle_per_element = false;

  // Element `i` of the result for the row `x`.
  KVANT_FUNCTOR float turned(const float* x, const float* cosines, const float* sines,
                             std::int32_t i) const {
    if (i >= 2 * pairs) return x[i];
    const bool is_second = interleaved ? i % 2 != 0 : i >= pairs;
    const std::int32_t distance = interleaved ? 1 : pairs;
    const std::int32_t angle = has_angle_per_element ? i : interleaved ? i / 2 : i % pairs;
    return is_second ? x[i] * cosines[angle] + x[i - distance] * sines[angle]
                     : x[i] * cosines[angle] - x[i + distance] * sines[angle];
  }
};

// Rotary position embedding, in float32: turns pairs (a, b) along the last axis of input 0 into
// (a cos - b sin, b cos + a sin). Inputs 1 and 2 are the cosines and sines, of one shape. Their
// last axis has an angle for each pair, and their others broadcast to the input's. Elements past
// the pairs are copied.
struct RotaryEmbedding {
  static constexpr std::string_view name = "rotary_embedding";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  bool interleaved = false;  // a pair is two neighbours, instead of one element from each half
  bool has_angle_per_element = false;  // the last axis of the tables has two for each pair

  void fields(Fields& fields);
  void infer(Operands& operands) const;
  Kernel reference(const Operands& operands) const;
  RotarySpec spec(const Operands& operands) const;
  // A row's angles start at `strided_offset(row, the input's other axes, these)`.
  static Ints table_strides(const Operands& operands);
};

}  // namespace kvant::core
