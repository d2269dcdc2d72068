#pragma once

#include "layers/nn/attention.h"
#include "serialization/onnx/operators.h"

// What the attention operators share. Queries, keys and values are [batch, heads, sequence, width].
namespace kvant::core::onnx {

// From [batch, sequence, heads * width], and back.
ValueId split_heads(Translation& node, ValueId x, std::int64_t heads);
ValueId join_heads(Translation& node, ValueId x);

// The inputs of an `Attention` layer. It is causal if there are positions.
struct AttentionInputs {
  ValueId queries = no_value;
  ValueId keys = no_value;
  ValueId values = no_value;
  ValueId mask = no_value;
  ValueId lengths = no_value;
  ValueId positions = no_value;
  std::int64_t window = 0;
  bool zero_scale_is_unset = true;  // as in ONNX Runtime's operators

  // Puts earlier keys and values, if there are any, in front. Returns the queries' places among
  // all the keys.
  ValueId extend(Translation& node, ValueId past_keys, ValueId past_values);
  // Reads the attributes `scale` and `softcap`.
  ValueId result(Translation& node) const;
};

// Rotary position embedding: turns pairs of elements in each head of `x`, which has either form of
// `split_heads`. `cosines` and `sines` are [(batch,) sequence, pairs].
struct Rotation {
  ValueId cosines = no_value;
  ValueId sines = no_value;
  bool interleaved = false;  // pairs are neighbours, instead of half of `width` apart
  std::int64_t heads = 0;    // if 0, heads are as wide as what is turned
  std::int64_t width = 0;    // how much of a head is turned; if 0, two elements for each cosine

  // For tables with a row for each position.
  void pick_rows(Translation& node, ValueId positions);
  ValueId turn(Translation& node, ValueId x) const;
};

}  // namespace kvant::core::onnx
