#include "layers/compare.h"
#include "layers/concat.h"
#include "layers/gather.h"
#include "layers/matmul.h"
#include "layers/normalization.h"
#include "layers/reduce.h"
#include "layers/reshape.h"
#include "layers/softmax.h"
#include "serialization/onnx/operators.h"

// What ONNX Runtime's optimizer makes of an encoder such as BERT.
namespace kvant::core::onnx {
namespace {

ValueId with_new_axes(Translation& node, ValueId x, const Ints& axes) {
  return node.emit(Reshape{Reshape::Mode::unsqueeze, axes}, {x});
}

// 0, 1, ... along the sequence of `x`, which is [batch, sequence, ...].
ValueId sequence_places(Translation& node, ValueId x) {
  return count_up_to(node, sizes_of(node, x, 1, 2));
}

// Which keys each query may see, to broadcast against [batch, heads, queries, keys].
ValueId visible_keys(Translation& node, ValueId mask, ValueId x) {
  const std::optional<int> rank = node.rank(mask);
  if (!rank || *rank < 1 || *rank > 3) fail(Fault::unsupported, "a mask whose rank is not 1 to 3");
  if (*rank > 1) {
    const ValueId wide = with_new_axes(node, mask, *rank == 2 ? Ints{1, 2} : Ints{1});
    return node.emit(Compare{Compare::Op::greater}, {wide, node.scalar(0, node[mask].dtype)},
                     DType::boolean);
  }
  const ValueId dims = node.emit(Concat{}, {sizes_of(node, x, 0, 1), node.list({1, 1, 1})});
  return node.emit(Compare{Compare::Op::less},
                   {sequence_places(node, x), node.emit(Reshape{}, {mask, dims})}, DType::boolean);
}

// `projected` is [batch, sequence, queries and keys and values].
void give_attention(Translation& node, ValueId projected, ValueId mask, ValueId bias) {
  node.expect("unidirectional", {0});
  node.expect("do_rotary", {0});
  node.expect("rotary_embedding_dim", {0});
  node.expect("past_present_share_buffer", {0});
  const Reshape to_heads{Reshape::Mode::sizes_or_same, {0, 0, node.integer("num_heads"), -1}};
  const Ints heads_first = {0, 2, 1, 3};
  ValueIds parts = node.emit_many(Split{-1, node.integers("qkv_hidden_sizes")}, {projected},
                                  std::vector(3, DType::float32));
  for (ValueId& part : parts) part = transposed(node, node.emit(to_heads, {part}), heads_first);

  const float given_scale = node.real("scale", 0);
  const ValueId width = cast(node, sizes_of(node, parts[0], 3), DType::float32);
  const ValueId scale =
      given_scale != 0 ? node.scalar(given_scale) : unary(node, {UnaryOp::rsqrt}, width);
  ValueId scores = binary(node, BinaryOp::multiply,
                          node.emit(MatMul{.transpose_right = true}, {parts[0], parts[1]}), scale);
  const ValueId hidden = node.scalar(node.real("mask_filter_value", -10000));
  if (mask != no_value) {
    const ValueIds choices = {visible_keys(node, mask, projected), node.scalar(0), hidden};
    scores = binary(node, BinaryOp::add, scores, node.emit(Select{}, choices, DType::float32));
  }
  if (bias != no_value) scores = binary(node, BinaryOp::add, scores, bias);
  const ValueId mixed = node.emit(MatMul{}, {node.emit(Softmax{}, {scores}), parts[2]});
  node.give(node.emit(Reshape{Reshape::Mode::sizes_or_same, {0, 0, -1}},
                      {transposed(node, mixed, heads_first)}));
}

void translate_attention(Translation& node) {
  const ValueId projected =
      node.emit(MatMul{}, {node.input(0), node.input(1), node.optional_input(2)});
  give_attention(node, projected, node.optional_input(3), node.optional_input(5));
}

void translate_quantized_attention(Translation& node) {
  const ValueId mask = node.optional_input(5);
  const ValueId projected =
      scaled_integer_product(node, {node.input(0), node.input(1), node.input(3), node.input(4),
                                    node.optional_input(6), node.optional_input(7), node.input(2)});
  give_attention(node, projected, mask, no_value);
}

void translate_embed_layer_normalization(Translation& node) {
  node.expect("mask_index_type", {0, 1});
  const ValueId tokens = node.input(0);
  const ValueId given_places = node.optional_input(8);
  const ValueId places = given_places != no_value ? given_places : sequence_places(node, tokens);
  ValueId sum = binary(node, BinaryOp::add, node.emit(Gather{}, {node.input(2), tokens}),
                       node.emit(Gather{}, {node.input(3), places}));
  if (const ValueId segments = node.optional_input(1); segments != no_value) {
    sum = binary(node, BinaryOp::add, sum, node.emit(Gather{}, {node.input(4), segments}));
  }
  const Normalization layer{.epsilon = node.real("epsilon", 1e-12F)};
  node.give(node.emit(layer, {sum, node.input(5), node.input(6)}));
  if (const ValueId mask = node.optional_input(7); mask != no_value) {
    node.give(node.with_rank(node.emit(Reduce{.axes = {1}, .keep_dims = false}, {mask}), 1), 1);
  }
  node.give(sum, 2);
}

}  // namespace

std::span<const Operator> transformer_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"com.microsoft.Attention", floats, translate_attention},
      {"com.microsoft.EmbedLayerNormalization", integers, translate_embed_layer_normalization},
      {"com.microsoft.QAttention", integers, translate_quantized_attention},
  };
  return list;
}

}  // namespace kvant::core::onnx
