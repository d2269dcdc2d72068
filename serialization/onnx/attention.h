#pragma once

#include "serialization/onnx/operators.h"

// The steps that attention operators are spelled out in. Queries, keys and values are
// [batch, heads, sequence, width].
namespace kvant::core::onnx {

// From [batch, sequence, heads * width], and back.
ValueId split_heads(Translation& node, ValueId x, std::int64_t heads);
ValueId join_heads(Translation& node, ValueId x);

struct Attention {
  ValueId queries = no_value;
  ValueId keys = no_value;  // they may have fewer heads, each for a group of the queries' heads
  ValueId values = no_value;
  ValueIds score_addends;           // masks and biases; `no_value` is skipped
  bool may_hide_all_keys = false;   // such a query's result is zero
  bool zero_scale_is_unset = true;  // as in ONNX Runtime's operators

  // Puts earlier keys and values, if there are any, in front. Returns the queries' places among
  // all the keys.
  ValueId extend(Translation& node, ValueId past_keys, ValueId past_values);
  // Adds `penalty` to the scores where `visible` is false.
  void hide_unless(Translation& node, ValueId visible, float penalty = -infinity);
  // Lets queries at these `places` see no later key; or none that is `window` or more before them.
  void hide_later_keys(Translation& node, ValueId places);
  void hide_older_keys(Translation& node, ValueId places, std::int64_t window);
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
