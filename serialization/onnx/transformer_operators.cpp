#include "base/limits.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/update_cache.h"
#include "serialization/onnx/attention.h"

// Whole parts of a transformer: ONNX's own, and those of ONNX Runtime's optimizer and model
// builder.
namespace kvant::core::onnx {
namespace {

// [batch, 1, 1, keys]. The list holds each item's end; with twice as many entries, then its start;
// with three times as many and two, then what only kernels on packed batches need.
ValueId keys_within(Translation& node, ValueId list, ValueId keys) {
  using enum BinaryOp;
  const ValueId batch = sizes_of(node, keys, 0, 1);
  const ValueId count = sizes_of(node, list);
  const ValueId twice = binary(node, add, batch, batch);
  const ValueId has_starts = compared(node, Compare::Op::equal, count, twice);
  const ValueId is_packed = compared(node, Compare::Op::equal, binary(node, subtract, count, twice),
                                     binary(node, add, batch, node.list({2})));
  const ValueId has_more = compared(node, Compare::Op::either, has_starts, is_packed);
  const ValueId by_item = joined(node, {batch, node.list({1, 1, 1})});
  const ValueId used = node.add(Select{}, {has_more, batch, count}, DType::int64);
  const ValueId ends = reshaped(node, sliced(node, list, node.list({0}), used), {by_item});
  const ValueId last =
      reshaped(node, sliced(node, list, binary(node, subtract, count, batch), count), {by_item});
  const ValueId starts = binary(node, multiply, last, cast(node, has_starts, node[list].dtype));
  const ValueId places = count_up_to(node, sizes_of(node, keys, 2, 3));
  return compared(node, Compare::Op::both, compared(node, Compare::Op::less, places, ends),
                  compared(node, Compare::Op::greater_equal, places, starts));
}

// ONNX Runtime's masks are lengths, or a flag for each key, or for each query and key.
void hide_masked_keys(Translation& node, AttentionInputs& attention, ValueId mask) {
  const float penalty = node.real("mask_filter_value", -10000);
  if (mask == no_value) return;
  const int rank = node.inferred_rank(mask).value_or(0);
  if (rank < 1) node.fail_for_lack("a mask whose rank is not 1 to 3");
  if (rank > 3) fail(Fault::unsupported, "a mask whose rank is not 1 to 3");
  const ValueId is_shown =
      rank == 1 ? keys_within(node, mask, attention.keys)
                : compared(node, Compare::Op::less, node.scalar(0, node[mask].dtype),
                           with_new_axes(node, mask, rank == 2 ? Ints{1, 2} : Ints{1}));
  const ValueId penalties =
      node.add(Select{}, {is_shown, node.scalar(0), node.scalar(penalty)}, DType::float32);
  attention.mask = attention.mask == no_value
                       ? penalties
                       : binary(node, BinaryOp::add, attention.mask, penalties);
}

// ONNX Runtime's `unidirectional` hides nothing from the last query, however many keys there are.
void extend_and_hide_later_keys(Translation& node, AttentionInputs& attention, ValueId past_keys,
                                ValueId past_values) {
  const ValueId places = attention.extend(node, past_keys, past_values);
  if (!node.flag("unidirectional")) return;
  const ValueId is_last =
      compared(node, Compare::Op::equal, places, node.add(Gather{}, {places, node.list({-1})}));
  const ValueId end = sizes_of(node, attention.keys, 2, 3);
  attention.positions = node.add(Select{}, {is_last, end, places}, DType::int64);
}

void give_with_cache(Translation& node, ValueId result, const AttentionInputs& attention) {
  node.give(result);
  node.give(attention.keys, 1);
  node.give(attention.values, 2);
}

// `projected` is [batch, sequence, queries and keys and values]; `past` stacks keys and values.
void give_attention(Translation& node, ValueId projected, ValueId mask, ValueId past,
                    ValueId bias) {
  node.expect("do_rotary", {0});
  node.accept("rotary_embedding_dim");
  node.expect("past_present_share_buffer", {0});
  ValueIds parts = node.add_many(Split{-1, node.integers("qkv_hidden_sizes")}, {projected},
                                 std::vector<Encoding>(3, DType::float32));
  for (ValueId& part : parts) part = split_heads(node, part, node.integer("num_heads"));
  AttentionInputs attention{parts[0], parts[1], parts[2], bias};
  const auto past_part = [&](float index) {
    return past == no_value ? past : node.add(Gather{}, {past, node.scalar(index, DType::int64)});
  };
  const ValueId past_keys = past_part(0);
  extend_and_hide_later_keys(node, attention, past_keys, past_part(1));
  hide_masked_keys(node, attention, mask);
  node.give(join_heads(node, attention.result(node)));
  node.give(joined(node, {with_new_axes(node, attention.keys, {0}),
                          with_new_axes(node, attention.values, {0})}),
            1);
}

void translate_projecting_attention(Translation& node) {
  const ValueId projected =
      node.add(MatMul{}, {node.input(0), node.input(1), node.optional_input(2)});
  give_attention(node, projected, node.optional_input(3), node.optional_input(4),
                 node.optional_input(5));
}

void translate_quantized_attention(Translation& node) {
  const ValueId projected =
      scaled_integer_product(node, {node.input(0), node.input(1), node.input(3), node.input(4),
                                    node.optional_input(6), node.optional_input(7), node.input(2)});
  give_attention(node, projected, node.optional_input(5), node.optional_input(8), no_value);
}

void translate_multi_head_attention(Translation& node) {
  ValueIds parts = {node.input(0), node.optional_input(1), node.optional_input(2)};
  if (parts[2] == no_value) {
    // The last that is given is [batch, sequence, heads, itself and the rest, width].
    const std::size_t first = parts[1] == no_value ? 0 : 1;
    const ValueIds pieces =
        node.add_many(Split{3}, {parts[first]}, std::vector<Encoding>(3 - first, DType::float32));
    for (std::size_t i = first; i < 3; ++i) {
      const ValueId piece = node.add(Reshape{Reshape::Mode::squeeze, {3}}, {pieces[i - first]});
      parts[i] = node.add(Reshape{Reshape::Mode::sizes_or_same, {0, 0, -1}}, {piece});
    }
  }
  const ValueId bias = node.optional_input(3);
  ValueId start = node.list({0});
  for (ValueId& part : parts) {
    if (node.inferred_rank(part) == 4) continue;  // from a cache, so it has its bias
    const ValueId end = binary(node, BinaryOp::add, start, sizes_of(node, part, -1));
    if (bias != no_value) part = binary(node, BinaryOp::add, part, sliced(node, bias, start, end));
    part = split_heads(node, part, node.integer("num_heads"));
    start = end;
  }
  AttentionInputs attention{parts[0], parts[1], parts[2], node.optional_input(5)};
  extend_and_hide_later_keys(node, attention, node.optional_input(6), node.optional_input(7));
  hide_masked_keys(node, attention, node.optional_input(4));
  give_with_cache(node, join_heads(node, attention.result(node)), attention);
}

// The keys past a mask's end are hidden, even if its length is 1.
ValueId padded_mask(Translation& node, ValueId mask, ValueId keys) {
  if (node.inferred_rank(mask) == 0) return mask;
  const ValueId lacking =
      binary(node, BinaryOp::subtract, sizes_of(node, keys, 2, 3), sizes_of(node, mask, -1));
  const ValueId zero = node.list({0});
  const ValueId counts = joined(node, {zero, binary(node, BinaryOp::maximum, lacking, zero)});
  return node.add(Pad{.axes = {-1}, .value = node[mask].is_real() ? -infinity : 0}, {mask, counts});
}

// A window that reaches past its query is that of a causal query which stands so much further on.
void limit_to_window(Translation& node, AttentionInputs& attention, ValueId places) {
  const std::int64_t left = node.integer("left_window_size", -1);
  std::int64_t right = node.integer("right_window_size", -1);
  require(left >= -1 && right >= -1, "its window's sizes are ", left, " and ", right,
          "; expected -1 or more");
  if (node.flag("is_causal")) right = 0;
  if (left < 0 && right < 0) return;
  right = right < 0 ? max_elements : min(right, max_elements);
  attention.positions = binary(node, BinaryOp::add, places, node.list({right}));
  if (left >= 0) attention.window = min(left, max_elements) + right + 1;
}

void translate_attention(Translation& node) {
  node.accept("softmax_precision");
  node.accept("qk_matmul_output_mode");  // about an output that is refused
  AttentionInputs attention{node.input(0), node.input(1), node.input(2)};
  const std::int64_t heads = node.integer("q_num_heads", 0);
  const std::int64_t key_heads = node.integer("kv_num_heads", 0);
  const bool splits = heads > 0 && node.inferred_rank(attention.queries) != 4;
  if (splits) {
    attention = {split_heads(node, attention.queries, heads),
                 split_heads(node, attention.keys, key_heads),
                 split_heads(node, attention.values, key_heads)};
  }
  ValueId places = attention.extend(node, node.optional_input(4), node.optional_input(5));
  if (const ValueId lengths = node.optional_input(6); lengths != no_value) {
    require(node.optional_input(4) == no_value, "it has both past keys and nonpad_kv_seqlen");
    attention.lengths = lengths;
    const ValueId earlier = binary(node, BinaryOp::subtract, with_new_axes(node, lengths, {-1}),
                                   sizes_of(node, attention.queries, 2, 3));
    places = binary(node, BinaryOp::add, places, earlier);
  }
  limit_to_window(node, attention, places);
  ValueId mask = node.optional_input(3);
  if (mask != no_value && node[mask].dtype != DType::boolean)
    mask = cast(node, mask, DType::float32);
  if (mask != no_value && node.opset() >= 24) mask = padded_mask(node, mask, attention.keys);
  attention.mask = mask;
  attention.zero_scale_is_unset = false;
  const ValueId result = attention.result(node);
  give_with_cache(node, splits ? join_heads(node, result) : result, attention);
}

// The cache `past`, grown to `length` if it is shorter, with `fresh` from `starts` on.
ValueId updated_cache(Translation& node, ValueId past, ValueId fresh, ValueId starts,
                      ValueId length) {
  if (past == no_value) return fresh;
  const ValueId zero = node.list({0});
  const ValueId lacking = binary(node, BinaryOp::subtract, length, sizes_of(node, past, 2, 3));
  const ValueId counts = joined(node, {zero, binary(node, BinaryOp::maximum, lacking, zero)});
  return node.add(UpdateCache{}, {node.add(Pad{.axes = {2}}, {past, counts}), fresh, starts});
}

void translate_tensor_scatter(Translation& node) {
  node.choice("mode", {"linear"});
  const ValueId given = node.optional_input(2);
  const ValueId starts = given != no_value ? given : node.list({0});
  const ValueId cache = node.input(0);
  const UpdateCache layer{node.integer("axis", -2)};
  node.give(node.with_rank(node.add(layer, {cache, node.input(1), starts}), node.rank(cache)));
}

// A sink is one more score for each head, whose value is zero. It becomes a key of zeros in front,
// with the score in the mask. The window moves into the mask too, since it must spare that key.
AttentionInputs with_sinks(Translation& node, AttentionInputs attention, ValueId sinks) {
  using enum BinaryOp;
  const ValueId one = node.list({1});
  const ValueId capacity = sizes_of(node, attention.keys, 2, 3);
  const ValueId zero = node.list({0});
  ValueId mask = node.add(Pad{.axes = {2}}, {node.add(Reshape{.dims = {-1, 1, 1}}, {sinks}),
                                             joined(node, {zero, capacity})});
  const auto add_to_mask = [&](ValueId scores) {
    mask =
        binary(node, add, mask, node.add(Pad{.before = {1}, .after = {0}, .axes = {-1}}, {scores}));
  };
  if (attention.mask != no_value) add_to_mask(attention.mask);
  if (attention.window > 0) {
    const ValueId ages = binary(node, subtract, with_new_axes(node, attention.positions, {1, 3}),
                                count_up_to(node, capacity));
    const ValueId is_near = compared(node, Compare::Op::less, ages, node.list({attention.window}));
    add_to_mask(
        node.add(Select{}, {is_near, node.scalar(0), node.scalar(-infinity)}, DType::float32));
  }
  attention.mask = mask;
  attention.window = 0;
  for (ValueId* part : {&attention.keys, &attention.values})
    *part = node.add(Pad{.before = {1}, .after = {0}, .axes = {2}}, {*part});
  for (ValueId* part : {&attention.lengths, &attention.positions}) {
    if (*part != no_value) *part = binary(node, add, *part, one);
  }
  return attention;
}

// Inputs 14 and 15 are the gains of an RMS normalization of each head of queries and of keys.
void normalize_heads(Translation& node, ValueIds& parts) {
  const float usual = node.real("qk_norm_epsilon", 1e-6F);
  for (std::size_t i = 0; i < 2; ++i) {
    const Normalization layer{
        .kind = Normalization::Kind::rms,
        .epsilon = node.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", usual)};
    if (const ValueId gain = node.optional_input(14 + i); gain != no_value)
      parts[i] = node.add(layer, {parts[i], gain});
  }
}

// Of input 9, a first prompt takes only the first element, and counts on from there.
ValueId given_rotary_positions(Translation& node, ValueId given, ValueId tokens, ValueId length) {
  const ValueId first =
      node.add(Gather{}, {node.add(Reshape{.dims = {-1}}, {given}), node.list({0})});
  const ValueId counted = binary(node, BinaryOp::add, first, count_up_to(node, tokens));
  return node.add(Select{}, {compared(node, Compare::Op::equal, tokens, length), counted, given},
                  DType::int64);
}

// Input 5 is the position of each item's last token, so a cache may be longer than its content.
void translate_group_query_attention(Translation& node) {
  using enum BinaryOp;
  node.expect("smooth_softmax", {0, -1, 1});
  node.expect("sliding_window_cache", {0});
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  node.accept("kv_cache_bit_width");  // of a quantized cache
  node.expect("qk_output", {0});
  const std::int64_t heads = node.integer("num_heads");
  const std::int64_t key_heads = node.integer("kv_num_heads");
  require(key_heads > 0 && key_heads <= heads && heads <= INT32_MAX, "it has ", heads,
          " heads, and ", key_heads, " for keys");
  ValueIds parts;
  if (node.optional_input(1) == no_value) {
    parts = node.add_many(Split{1, {heads, key_heads, key_heads}},
                          {split_heads(node, node.input(0), heads + 2 * key_heads)},
                          std::vector<Encoding>(3, DType::float32));
  } else {
    for (int i = 0; i < 3; ++i) {
      parts.push_back(split_heads(node, node.input(i), i == 0 ? heads : key_heads));
    }
  }
  normalize_heads(node, parts);
  const ValueId length = cast(node, node.input(6), DType::int64);
  const ValueId tokens = sizes_of(node, parts[0], 2, 3);
  const ValueId last =
      reshaped(node, cast(node, node.input(5), DType::int64), {node.list({-1, 1})});
  const ValueId first =
      binary(node, subtract, last, binary(node, subtract, tokens, node.list({1})));
  const ValueId starts = binary(node, maximum, first, node.list({0}));
  const ValueId positions = binary(node, add, starts, count_up_to(node, tokens));

  Rotation rotation{node.optional_input(7), node.optional_input(8),
                    node.flag("rotary_interleaved")};
  const ValueId given = node.optional_input(9);
  if (node.flag("do_rotary")) {
    require(rotation.cosines != no_value && rotation.sines != no_value,
            "it lacks cosines or sines");
    rotation.pick_rows(
        node, given == no_value ? positions : given_rotary_positions(node, given, tokens, length));
    for (int i = 0; i < 2; ++i) parts[i] = rotation.turn(node, parts[i]);
  }
  for (int i = 1; i < 3; ++i) {
    parts[i] = updated_cache(node, node.optional_input(2 + i), parts[i], starts, length);
  }
  // A prompt may be padded past its last token.
  const ValueId lengths =
      reshaped(node, binary(node, add, last, node.list({1})), {node.list({-1})});
  const std::int64_t window = max<std::int64_t>(node.integer("local_window_size", -1), 0);
  const bool causal = node.flag("causal", true);
  require(causal || window == 0, "it has a window but is not causal");
  const AttentionInputs attention{
      parts[0], parts[1], parts[2], node.optional_input(10), lengths, causal ? positions : no_value,
      window};
  ValueId sinks = node.optional_input(11);
  if (sinks == no_value && node.integer("smooth_softmax", 0) == 1) sinks = node.scalar(0);
  const ValueId result =
      (sinks == no_value ? attention : with_sinks(node, attention, sinks)).result(node);
  give_with_cache(node, join_heads(node, result), attention);
}

void give_rotated(Translation& node, std::size_t cosines, ValueId positions) {
  Rotation rotation{node.input(cosines), node.input(cosines + 1), node.flag("interleaved"),
                    node.integer("num_heads", 0), node.integer("rotary_embedding_dim", 0)};
  if (positions != no_value) rotation.pick_rows(node, positions);
  const ValueId x = node.input(0);
  node.give(node.with_rank(rotation.turn(node, x), node.rank(x)));
}

// Unless they are a matrix, its positions are only the first one.
void translate_microsoft_rotary_embedding(Translation& node) {
  node.expect("is_packed_batching", {0});
  if (node.real("scale", 1) != 1) node.refuse("a scale other than 1");
  const ValueId given = node.input(1);
  const ValueId counts_on =
      compared(node, Compare::Op::less, sizes_of(node, sizes_of(node, given)), node.list({2}));
  const ValueId steps = binary(node, BinaryOp::multiply, cast(node, counts_on, DType::int64),
                               count_up_to(node, sizes_of(node, node.input(0), -2, -1)));
  give_rotated(node, 2, binary(node, BinaryOp::add, given, steps));
}

void translate_embed_layer_normalization(Translation& node) {
  node.expect("mask_index_type", {0, 1});
  const ValueId tokens = node.input(0);
  const ValueId given_places = node.optional_input(8);
  const ValueId places =
      given_places != no_value ? given_places : count_up_to(node, sizes_of(node, tokens, 1, 2));
  ValueId sum = binary(node, BinaryOp::add, node.add(Gather{}, {node.input(2), tokens}),
                       node.add(Gather{}, {node.input(3), places}));
  if (const ValueId segments = node.optional_input(1); segments != no_value) {
    sum = binary(node, BinaryOp::add, sum, node.add(Gather{}, {node.input(4), segments}));
  }
  const Normalization layer{.epsilon = node.real("epsilon", 1e-12F)};
  node.give(node.add(layer, {sum, node.input(5), node.input(6)}));
  if (const ValueId mask = node.optional_input(7); mask != no_value) {
    node.give(node.with_rank(node.add(Reduce{.axes = {1}, .keep_dims = false}, {mask}), 1), 1);
  }
  node.give(sum, 2);
}

// Inputs 2 to 6 are codes, whose scales are inputs 8 to 12 and zero points 13 to 17.
void translate_quantized_embed_layer_normalization(Translation& node) {
  ValueIds inputs(8);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = node.optional_input(i);
    if (i < 2 || i > 6 || inputs[i] == no_value) continue;
    inputs[i] = node.add(DequantizeLinear{}, {inputs[i], node.input(i + 6), node.input(i + 11)},
                         DType::float32);
  }
  node.replace_inputs(inputs);
  translate_embed_layer_normalization(node);
}

}  // namespace

std::span<const Operator> transformer_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"Attention", floats, translate_attention},
      {"RotaryEmbedding", floats,
       [](Translation& node) { give_rotated(node, 1, node.optional_input(3)); }},
      {"TensorScatter", anything, translate_tensor_scatter},
      {"com.microsoft.Attention", floats, translate_projecting_attention},
      {"com.microsoft.EmbedLayerNormalization", integers, translate_embed_layer_normalization},
      {"com.microsoft.GroupQueryAttention", floats, translate_group_query_attention},
      {"com.microsoft.MultiHeadAttention", floats, translate_multi_head_attention},
      {"com.microsoft.QAttention", integers, translate_quantized_attention},
      {"com.microsoft.QEmbedLayerNormalization", integers,
       translate_quantized_embed_layer_normalization},
      {"com.microsoft.RotaryEmbedding", floats, translate_microsoft_rotary_embedding},
  };
  return list;
}

}  // namespace kvant::core::onnx
