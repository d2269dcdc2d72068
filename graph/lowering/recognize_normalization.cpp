#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/math/reduce.h"
#include "layers/nn/normalization.h"

namespace kvant::core {
namespace {

// The pattern: d / sqrt(mean(d * d) + epsilon), where d is x, or x less its mean.
class NormalizationMatcher {
 public:
  explicit NormalizationMatcher(Graph& graph) : graph_(graph), use_def_(graph) {}

  bool recognize(Node& node) const {
    if (!has_operands(node, 2) || !graph_.has_ranks(node)) return false;
    if (is_binary(&node, BinaryOp::divide)) {
      return rewrite(node, node.inputs[0], argument_of(node.inputs[1], UnaryOp::sqrt));
    }
    return is_binary(&node, BinaryOp::multiply) &&
           (rewrite(node, node.inputs[0], under_inverse_root(node.inputs[1])) ||
            rewrite(node, node.inputs[1], under_inverse_root(node.inputs[0])));
  }

  // Takes a constant gain as input 1, or a constant shift as input 2.
  bool absorb(Node& node, BinaryOp op, std::size_t index) const {
    if (node.layer.as<Normalization>() == nullptr || !graph_.has_ranks(node) ||
        node.inputs.size() > index || !is_float32(graph_, node.outputs[0])) {
      return false;
    }
    Node* reader = use_def_.only_reader(node.outputs[0]);
    if (!is_binary(reader, op) || !graph_.has_ranks(*reader)) return false;
    const ValueId operand = reader->inputs[reader->inputs[0] == node.outputs[0] ? 1 : 0];
    if (!graph_[operand].constant ||
        graph_[reader->outputs[0]].shape != graph_[node.outputs[0]].shape) {
      return false;
    }
    node.inputs.resize(index, no_value);
    node.inputs.push_back(operand);
    take_over(node, *reader);
    return true;
  }

 private:
  const Node* float_maker(ValueId id) const {
    return id != no_value && is_float32(graph_, id) ? use_def_.producer(id) : nullptr;
  }

  ValueId argument_of(ValueId id, UnaryOp op) const {
    return is_unary(float_maker(id), op) ? float_maker(id)->inputs[0] : no_value;
  }

  std::optional<float> scalar_operand(const Node& node, std::size_t index) const {
    return scalar_beside(graph_, node.inputs[index], node.inputs[1 - index]);
  }

  ValueId under_inverse_root(ValueId id) const {
    const Node* maker = float_maker(id);
    if (is_unary(maker, UnaryOp::rsqrt)) return maker->inputs[0];
    if (is_binary(maker, BinaryOp::power) && scalar_operand(*maker, 1) == -0.5F) {
      return maker->inputs[0];
    }
    const bool inverts = is_binary(maker, BinaryOp::divide) && scalar_operand(*maker, 0) == 1.0F;
    return argument_of(inverts ? maker->inputs[1] : argument_of(id, UnaryOp::reciprocal),
                       UnaryOp::sqrt);
  }

  // The node, if `id` is a mean over neighbouring axes that keeps them.
  const Node* mean_maker(ValueId id) const {
    const auto* reduce = layer_of<Reduce>(float_maker(id), 1);
    const bool fits = reduce != nullptr && reduce->kind == Reduce::Kind::mean &&
                      reduce->keep_dims && !reduce->axes.empty() &&
                      reduce->axes.back() - reduce->axes[0] + 1 == std::ssize(reduce->axes);
    return fits ? float_maker(id) : nullptr;
  }

  ValueId root_of_square(ValueId id) const {
    const Node* maker = float_maker(id);
    const bool by_itself =
        is_binary(maker, BinaryOp::multiply) && maker->inputs[0] == maker->inputs[1];
    return by_itself ? maker->inputs[0] : argument_of(id, UnaryOp::square);
  }

  // x, if `id` is x less its mean over `axes`.
  ValueId before_centring(ValueId id, const Ints& axes) const {
    const Node* difference = float_maker(id);
    if (!is_binary(difference, BinaryOp::subtract)) return no_value;
    const Node* mean = mean_maker(difference->inputs[1]);
    const bool centres = mean != nullptr && mean->inputs[0] == difference->inputs[0] &&
                         mean->layer.as<Reduce>()->axes == axes;
    return centres ? difference->inputs[0] : no_value;
  }

  bool rewrite(Node& node, ValueId numerator, ValueId under_root) const {
    const Node* sum = float_maker(under_root);
    if (!is_binary(sum, BinaryOp::add)) return false;
    const std::size_t place = scalar_operand(*sum, 1) ? 1 : 0;
    const float epsilon = scalar_operand(*sum, place).value_or(-1);
    const Node* variance = mean_maker(sum->inputs[1 - place]);
    if (variance == nullptr || epsilon < 0 || !is_finite(epsilon)) return false;
    const Ints& axes = variance->layer.as<Reduce>()->axes;
    const ValueId squared = root_of_square(variance->inputs[0]);
    const ValueId x = before_centring(numerator, axes);
    // Some exporters subtract the mean twice.
    const bool centres = x != no_value && before_centring(squared, axes) == x;
    if (!centres && squared != numerator) return false;
    node.layer = Normalization{centres ? Normalization::Kind::standard : Normalization::Kind::rms,
                               axes[0], axes.back(), epsilon};
    node.inputs = {centres ? x : numerator};
    return true;
  }

  Graph& graph_;
  UseDef use_def_;
};

}  // namespace

bool recognize_normalization(Graph& graph) {
  const auto could_belong = [&](const Node& node) {
    return (node.layer.as<Reduce>() != nullptr || node.layer.as<Normalization>() != nullptr) &&
           is_float32(graph, node.outputs[0]);
  };
  if (!any_node(graph, could_belong)) return false;
  const NormalizationMatcher matcher(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (matcher.recognize(node)) sweep.note_change();
    if (matcher.absorb(node, BinaryOp::multiply, 1)) sweep.note_change();
    if (matcher.absorb(node, BinaryOp::add, 2)) sweep.note_change();
  });
}

}  // namespace kvant::core
