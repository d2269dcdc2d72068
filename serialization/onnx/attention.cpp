#include "serialization/onnx/attention.h"

#include "layers/math/compare.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"

namespace kvant::core::onnx {
namespace {

ValueId swap_heads_and_sequence(Translation& node, ValueId x) {
  return transposed(node, x, {0, 2, 1, 3});
}

}  // namespace

ValueId split_heads(Translation& node, ValueId x, std::int64_t heads) {
  return swap_heads_and_sequence(
      node, reshaped(node, x, {sizes_of(node, x, 0, -1), node.list({heads, -1})}));
}

ValueId join_heads(Translation& node, ValueId x) {
  return node.add(Reshape{Reshape::Mode::sizes_or_same, {0, 0, -1}},
                  {swap_heads_and_sequence(node, x)});
}

ValueId AttentionInputs::extend(Translation& node, ValueId past_keys, ValueId past_values) {
  require((past_keys == no_value) == (past_values == no_value),
          "it has only one of past keys and past values");
  ValueId places = count_up_to(node, sizes_of(node, queries, 2, 3));
  if (past_keys != no_value) {
    keys = joined(node, {past_keys, keys}, 2);
    values = joined(node, {past_values, values}, 2);
    places = binary(node, BinaryOp::add, places, sizes_of(node, past_keys, 2, 3));
  }
  return places;
}

ValueId AttentionInputs::result(Translation& node) const {
  const float scale = node.real("scale", 0);
  const bool has_scale = zero_scale_is_unset ? scale != 0 : node.has("scale");
  const Attention layer{.scale = has_scale ? scale : 1,
                        .scales_by_width = !has_scale,
                        .soft_cap = max(node.real("softcap", 0), 0.0F),
                        .causal = positions != no_value,
                        .window = window};
  return node.add(layer, {queries, keys, values, mask, lengths, positions});
}

void Rotation::pick_rows(Translation& node, ValueId positions) {
  for (ValueId* table : {&cosines, &sines}) {
    *table = node.add(Gather{.wraps = false}, {*table, positions});
  }
}

ValueId Rotation::turn(Translation& node, ValueId x) const {
  using enum BinaryOp;
  const ValueId one = node.list({1});
  const ValueId pairs = width > 0 ? node.list({width / 2}) : sizes_of(node, cosines, -1);
  const ValueId turned = binary(node, add, pairs, pairs);

  // The rank is not known yet, so both forms become [batch, heads or 1, sequence, 1 or heads,
  // width].
  const ValueId last = sizes_of(node, x, -1);
  const ValueId is_split =
      compared(node, Compare::Op::equal, sizes_of(node, sizes_of(node, x)), node.list({4}));
  const ValueId joined_heads = heads > 0 ? node.list({heads}) : binary(node, divide, last, turned);
  const ValueId inner_heads = node.add(Select{}, {is_split, one, joined_heads}, DType::int64);
  const ValueId by_head =
      reshaped(node, x,
               {sizes_of(node, x, 0, 1), node.list({-1}), sizes_of(node, x, -2, -1), inner_heads,
                binary(node, divide, last, inner_heads)});

  ValueIds operands = {by_head};
  for (const ValueId table : {cosines, sines}) {
    // The reshape fails unless there is an angle for each pair.
    const ValueId checked = reshaped(node, table, {sizes_of(node, table, 0, -1), pairs});
    operands.push_back(with_new_axes(node, checked, {-4, -2}));
  }
  return reshaped(node, node.add(RotaryEmbedding{interleaved}, operands), {sizes_of(node, x)});
}

}  // namespace kvant::core::onnx
