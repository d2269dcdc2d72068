#include "serialization/onnx/attention.h"

#include "layers/math/compare.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"

namespace kvant::core::onnx {
namespace {

ValueId swap_heads_and_sequence(Translation& node, ValueId x) {
  return transposed(node, x, {0, 2, 1, 3});
}

// Moves rows between the heads of `x`, so that it has as many as `like`.
ValueId with_heads_of(Translation& node, ValueId x, ValueId like) {
  return reshaped(node, x, {sizes_of(node, like, 0, 2), node.list({-1}), sizes_of(node, x, -1)});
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

ValueId Attention::extend(Translation& node, ValueId past_keys, ValueId past_values) {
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

void Attention::hide_unless(Translation& node, ValueId visible, float penalty) {
  score_addends.push_back(
      node.add(Select{}, {visible, node.scalar(0), node.scalar(penalty)}, DType::float32));
}

void Attention::hide_later_keys(Translation& node, ValueId places) {
  const ValueId all = count_up_to(node, sizes_of(node, keys, 2, 3));
  hide_unless(node,
              compared(node, Compare::Op::less_equal, all, with_new_axes(node, places, {-3, -1})));
}

void Attention::hide_older_keys(Translation& node, ValueId places, std::int64_t window) {
  const ValueId all = count_up_to(node, sizes_of(node, keys, 2, 3));
  const ValueId too_old = binary(node, BinaryOp::subtract, places, node.list({window}));
  hide_unless(node,
              compared(node, Compare::Op::greater, all, with_new_axes(node, too_old, {-3, -1})));
}

ValueId Attention::result(Translation& node) const {
  // A group's queries share one product. The first reshape fails unless the groups are whole.
  const ValueId groups = reshaped(
      node, queries, {sizes_of(node, keys, 0, 2), node.list({-1}), sizes_of(node, queries, 2)});
  const ValueId products =
      node.add(MatMul{.transpose_right = true}, {with_heads_of(node, groups, keys), keys});
  const float given_scale = node.real("scale", 0);
  const bool has_scale = zero_scale_is_unset ? given_scale != 0 : node.has("scale");
  const ValueId width = cast(node, sizes_of(node, queries, 3), DType::float32);
  const ValueId scale = has_scale ? node.scalar(given_scale) : unary(node, {UnaryOp::rsqrt}, width);
  ValueId scores = binary(node, BinaryOp::multiply, with_heads_of(node, products, queries), scale);
  if (const float cap = node.real("softcap", 0); cap > 0) {
    scores = times(node, unary(node, {UnaryOp::tanh}, times(node, scores, 1 / cap)), cap);
  }
  for (const ValueId addend : score_addends) {
    if (addend != no_value) scores = binary(node, BinaryOp::add, scores, addend);
  }
  ValueId shares = node.add(Softmax{}, {scores});
  if (may_hide_all_keys) shares = unary(node, {UnaryOp::thresholded_relu, 0}, shares);
  return with_heads_of(node, node.add(MatMul{}, {with_heads_of(node, shares, keys), values}),
                       queries);
}

void Rotation::pick_rows(Translation& node, ValueId positions) {
  for (ValueId* table : {&cosines, &sines}) {
    *table = node.add(Gather{.wraps = false}, {*table, positions});
  }
}

ValueId Rotation::turn(Translation& node, ValueId x) const {
  using enum BinaryOp;
  const ValueId zero = node.list({0});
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

  const std::int64_t step = interleaved ? 2 : 1;
  const ValueId a = sliced(node, by_head, zero, interleaved ? turned : pairs, step);
  const ValueId b = sliced(node, by_head, interleaved ? one : pairs, turned, step);
  const ValueId cosine = with_new_axes(node, cosines, {-4, -2});
  const ValueId sine = with_new_axes(node, sines, {-4, -2});
  ValueIds parts = {
      binary(node, subtract, binary(node, multiply, a, cosine), binary(node, multiply, b, sine)),
      binary(node, add, binary(node, multiply, a, sine), binary(node, multiply, b, cosine))};
  if (interleaved) {
    for (ValueId& part : parts) part = with_new_axes(node, part, {-1});
    parts = {reshaped(node, joined(node, parts, -1), {sizes_of(node, a, 0, -1), turned})};
  }
  parts.push_back(sliced(node, by_head, turned, last));
  return reshaped(node, joined(node, parts, -1), {sizes_of(node, x)});
}

}  // namespace kvant::core::onnx
