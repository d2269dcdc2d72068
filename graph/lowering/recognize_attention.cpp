#include <map>

#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/math/compare.h"
#include "layers/nn/attention.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "layers/shape/tile.h"

namespace kvant::core {
namespace {

// Exporters hide a key with minus infinity, the lowest float, or this.
constexpr float hiding_score = -1e9F;

// The window, or 0 for none, if a constant mask shows each query just the keys that a causal one
// sees. A boolean mask shows those where it equals `shown`.
std::optional<std::int64_t> find_causal_window(const Value& mask, bool shown) {
  const std::int64_t queries = mask.shape[-2];
  const std::int64_t keys = mask.shape[-1];
  const auto is = [&](bool visible, std::int64_t element) {
    if (mask.dtype == DType::boolean)
      return (mask.constant->data<std::uint8_t>()[element] != 0) == (visible == shown);
    const float addend = mask.constant->data<float>()[element];
    return visible ? addend == 0 : addend <= hiding_score;
  };
  std::int64_t window = 0;
  while (window < keys && is(true, queries * keys - 1 - window)) ++window;
  if (window == 0) return std::nullopt;
  for (std::int64_t row = 0; row < mask.count() / keys; ++row) {
    const std::int64_t position = keys - queries + row % queries;
    for (std::int64_t key = 0; key < keys; ++key) {
      if (!is(key <= position && key > position - window, row * keys + key)) return std::nullopt;
    }
  }
  return window < keys ? window : 0;
}

// The pattern: matmul(softmax(masks(matmul(queries, keys') * scale)), values), all in floats.
class AttentionMatcher {
 public:
  explicit AttentionMatcher(Graph& graph) : graph_(graph), use_def_(graph) {}

  bool recognize(Node& node) {
    if (!is_plain_matmul(&node, false)) return false;
    const Node* shares = inner_maker(node.inputs[0]);
    if (is_unary(shares, UnaryOp::thresholded_relu) &&
        shares->layer.as<Unary>()->function.alpha == 0) {
      shares = inner_maker(shares->inputs[0]);
    }
    const auto* softmax = layer_of<Softmax>(shares, 1);
    if (softmax == nullptr || softmax->logarithmic || softmax->axis != 3) return false;
    std::optional<Match> match = match_scores(shares->inputs[0], most_masks);
    if (!match || (softmax->beta != 1 && match->mask != no_value)) return false;
    match->layer.scale *= softmax->beta;

    const Shape& queries = graph_[match->queries].shape;
    const Shape& keys = graph_[match->keys].shape;
    if (graph_[node.inputs[1]].shape.with(3, 1) != keys.with(3, 1) || queries[0] != keys[0] ||
        queries[1] % keys[1] != 0 || !Softmax::suits_beta(match->layer.scale)) {
      return false;
    }
    const ValueId few_keys = before_repeating(match->keys);
    const ValueId few_values = before_repeating(node.inputs[1]);
    const bool is_grouped = few_keys != no_value && few_values != no_value &&
                            graph_[few_keys].shape[1] == graph_[few_values].shape[1];
    if (!match->layer.causal && !is_grouped) return false;
    const auto heads = [&](ValueId repeated, ValueId few) {
      if (!is_grouped) return repeated;
      const Shape shape = graph_[repeated].shape.with(1, graph_[few].shape[1]);
      return graph_.add_layer_near(node, Reshape{.dims = shape.dims()}, {few}, DType::float32);
    };
    node.inputs = {match->queries, heads(match->keys, few_keys), heads(node.inputs[1], few_values),
                   match->mask};
    node.layer = match->layer;
    return true;
  }

 private:
  static constexpr int most_masks = 2;

  struct Match {
    Attention layer;
    ValueId queries = no_value;
    ValueId keys = no_value;
    ValueId mask = no_value;
  };

  // Null unless the value is floats that only the pattern reads.
  const Node* inner_maker(ValueId id) const {
    const Node* maker = use_def_.producer(id);
    const bool fits = maker != nullptr && is_float32(graph_, id) && graph_.has_shapes(*maker) &&
                      use_def_.only_reader(id) != nullptr;
    return fits ? maker : nullptr;
  }

  bool is_plain_matmul(const Node* node, bool transposes_right) const {
    const auto* matmul = layer_of<MatMul>(node, 2);
    const auto fits = [&](ValueId id) {
      return is_float32(graph_, id) && graph_[id].shape.rank() == 4 && graph_[id].count() > 0;
    };
    return matmul != nullptr && !matmul->transpose_left &&
           matmul->transpose_right == transposes_right && matmul->options.clamp.is_open() &&
           graph_.has_shapes(*node) && fits(node->inputs[0]) && fits(node->inputs[1]) &&
           fits(node->outputs[0]);
  }

  // The value before a constant factor, which joins `scale`.
  ValueId before_scaling(ValueId id, float& scale) const {
    const Node* scaling = inner_maker(id);
    const bool divides = is_binary(scaling, BinaryOp::divide);
    if (!divides && !is_binary(scaling, BinaryOp::multiply)) return id;
    for (int side = 0; side < (divides ? 1 : 2); ++side) {
      const ValueId x = scaling->inputs[side];
      const auto scalar = scalar_beside(graph_, scaling->inputs[1 - side], x);
      if (!scalar || !is_float32(graph_, x)) continue;
      scale = divides ? scale / *scalar : scale * *scalar;
      return x;
    }
    return id;
  }

  // Of [items, key heads, 1, sequence, width], if `id` repeats each of its heads.
  ValueId before_repeating(ValueId id) const {
    const Node* reshape = use_def_.producer(id);
    if (layer_of<Reshape>(reshape, 1) == nullptr) return no_value;
    const Node* expand = use_def_.producer(reshape->inputs[0]);
    if (layer_of<Expand>(expand, 1) == nullptr || !graph_.has_shapes(*expand)) return no_value;
    const Shape& few = graph_[expand->inputs[0]].shape;
    const Shape& many = graph_[expand->outputs[0]].shape;
    const bool repeats = many.rank() == 5 && few == many.with(2, 1) &&
                         graph_[id].shape == Shape{many[0], many[1] * many[2], many[3], many[4]};
    return repeats ? expand->inputs[0] : no_value;
  }

  bool make_causal(Match& match, ValueId mask, bool shown, const Shape& scores) {
    const Value& value = graph_[mask];
    if (match.layer.causal || !value.constant || value.shape.rank() < 2 ||
        value.shape[-2] != scores[2] || value.shape[-1] != scores[3] || scores[2] > scores[3]) {
      return false;
    }
    // A model's layers share one mask.
    const auto [known, is_new] = windows_.try_emplace({mask, shown});
    if (is_new) known->second = find_causal_window(value, shown);
    match.layer.causal = known->second.has_value();
    match.layer.window = known->second.value_or(0);
    return match.layer.causal;
  }

  // NOLINTNEXTLINE(misc-no-recursion): `masks` bounds it.
  std::optional<Match> match_scores(ValueId id, int masks) {
    const Node* maker = inner_maker(id);
    const bool selects = layer_of<Select>(maker, 3) != nullptr;
    if (masks > 0 && (selects || is_binary(maker, BinaryOp::add))) {
      const Shape& shape = graph_[id].shape;
      for (int side = 0; side < 2; ++side) {
        const ValueId scores = maker->inputs[(selects ? 1 : 0) + side];
        const ValueId other = maker->inputs[(selects ? 2 : 1) - side];
        if (graph_[scores].shape != shape || !is_float32(graph_, other)) continue;
        std::optional<Match> match = match_scores(scores, masks - 1);
        if (!match) continue;
        if (selects) {
          const bool hides = scalar_beside(graph_, other, scores).value_or(0) <= hiding_score;
          if (hides && make_causal(*match, maker->inputs[0], side == 0, shape)) return match;
        } else if (make_causal(*match, other, true, shape)) {
          return match;
        } else if (match->mask == no_value) {
          match->mask = other;
          return match;
        }
      }
      return std::nullopt;
    }
    Match match;
    const Node* product = inner_maker(before_scaling(id, match.layer.scale));
    if (!is_plain_matmul(product, true)) return std::nullopt;
    match.queries = before_scaling(product->inputs[0], match.layer.scale);
    match.keys = before_scaling(product->inputs[1], match.layer.scale);
    return match;
  }

  Graph& graph_;
  UseDef use_def_;
  std::map<std::pair<ValueId, bool>, std::optional<std::int64_t>> windows_;
};

}  // namespace

bool recognize_attention(Graph& graph) {
  if (!contains<Softmax>(graph)) return false;
  AttentionMatcher matcher(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (matcher.recognize(node)) sweep.note_change();
  });
}

}  // namespace kvant::core
