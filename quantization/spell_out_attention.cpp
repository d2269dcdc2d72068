#include "quantization/spell_out_attention.h"

#include "graph/builder.h"
#include "graph/lowering/rewriting.h"
#include "layers/math/compare.h"
#include "layers/nn/attention.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"

namespace kvant::core {
namespace {

ValueId input_if_given(const Node& node, std::size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : no_value;
}

bool computes_all_scores(const Node& node) {
  const auto* attention = node.layer.as<Attention>();
  return attention != nullptr && !attention->causal && node.outputs.size() == 1 &&
         input_if_given(node, Attention::lengths_input) == no_value &&
         input_if_given(node, 0) != no_value && input_if_given(node, 1) != no_value &&
         input_if_given(node, 2) != no_value;
}

// Its operands' shapes may not be known yet.
class AttentionSpeller : GraphBuilder {
 public:
  AttentionSpeller(Graph& target, const UseDef& use_def, Node& node)
      : GraphBuilder(target, node.name), use_def_(use_def), node_(node) {}

  void run() {
    const Attention layer = *node_.layer.as<Attention>();
    const ValueId queries = node_.inputs[0];
    const ValueId keys = node_.inputs[1];
    // A group's queries share one product.
    const ValueId products =
        add(MatMul{.transpose_right = true}, {with_heads_of(queries, keys), keys});
    ValueId scale = scalar(layer.scale);
    if (layer.scales_by_width) {
      const ValueId width = add(Cast{}, {sizes(queries, 3, 4)}, DType::float32);
      scale = times(scale, add(Unary{{UnaryOp::rsqrt}}, {width}));
    }
    ValueId scores = times(with_heads_of(products, queries), scale);
    if (layer.soft_cap > 0) {
      const ValueId bent = add(Unary{{UnaryOp::tanh}}, {times(scores, scalar(1 / layer.soft_cap))});
      scores = times(bent, scalar(layer.soft_cap));
    }
    const ValueId mask = input_if_given(node_, Attention::mask_input);
    if (mask != no_value) {
      const ValueId addends =
          graph[mask].dtype != DType::boolean
              ? mask
              : add(Select{}, {mask, scalar(0), scalar(-infinity)}, DType::float32);
      scores = add(Binary{}, {scores, addends});
    }
    ValueId shares = add(Softmax{}, {scores});
    // A query that sees no key has shares of NaN.
    if (mask != no_value && !has_finite_choices(mask))
      shares = add(Unary{{UnaryOp::thresholded_relu, 0}}, {shares});
    const ValueId result = add(MatMul{}, {with_heads_of(shares, keys), node_.inputs[2]});
    node_.inputs = {with_heads_of(result, queries)};
    node_.layer = Convert{};
  }

 private:
  ValueId times(ValueId a, ValueId b) { return add(Binary{BinaryOp::multiply}, {a, b}); }
  ValueId sizes(ValueId x, std::int64_t start, std::int64_t end) {
    return add(ShapeOf{.start = start, .end = end}, {x}, DType::int64);
  }

  // Moves rows between the heads of `x`, so that it has as many as `like`.
  ValueId with_heads_of(ValueId x, ValueId like) {
    return add(Reshape{}, {x, add(Concat{}, {sizes(like, 0, 2), list({-1}), sizes(x, 3, 4)})});
  }

  bool has_finite_choices(ValueId mask) const {
    const Node* choice = use_def_.producer(mask);
    const auto is_finite_scalar = [&](ValueId id) {
      return is_finite(scalar_beside(graph, id, mask).value_or(infinity));
    };
    return layer_of<Select>(choice, 3) != nullptr && is_finite_scalar(choice->inputs[1]) &&
           is_finite_scalar(choice->inputs[2]);
  }

  const UseDef& use_def_;
  Node& node_;
};

}  // namespace

std::unique_ptr<Model> with_attention_spelled_out(const Model& model) {
  if (!any_node(model.graph(), computes_all_scores)) return nullptr;
  Graph graph = model.graph();
  const UseDef use_def(graph);
  Sweep(graph).run([&](Node& node) {
    if (computes_all_scores(node)) AttentionSpeller(graph, use_def, node).run();
  });
  return std::make_unique<Model>(std::move(graph), model.origin());
}

}  // namespace kvant::core
