#include <array>

#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"

namespace kvant::core {
namespace {

// Exporters write these constants with five digits or more.
bool nearly(float value, float wanted) {
  return magnitude(value - wanted) <= magnitude(wanted) * 2e-5F;
}

using Cubic = std::array<float, 4>;  // lowest power first

bool nearly(const std::optional<Cubic>& found, const Cubic& wanted) {
  return found && std::equal(wanted.begin(), wanted.end(), found->begin(),
                             [](float a, float b) { return nearly(b, a); });
}

std::optional<Cubic> cubic_product(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// Every such activation is `constant * x * gate(x)`, multiplied in any order.
class ActivationMatcher {
 public:
  explicit ActivationMatcher(Graph& graph) : graph_(graph), use_def_(graph) {}

  bool rewrite(Node& node) const {
    Factors factors;
    if (!collect(node, factors, 3) || factors.values.size() != 2) return false;
    for (std::size_t i = 0; i < 2; ++i) {
      const ValueId x = factors.values[i];
      if (const auto op = match(x, factors.values[1 - i], factors.constant)) {
        node.layer = Unary{{*op}};
        node.inputs = {x};
        return true;
      }
    }
    return false;
  }

 private:
  struct Factors {
    float constant = 1;
    ValueIds values;
  };

  // The node that makes a float which only the pattern reads.
  const Node* inner_maker(ValueId id) const {
    const bool is_inner = is_float32(graph_, id) && use_def_.only_reader(id) != nullptr;
    return is_inner ? use_def_.producer(id) : nullptr;
  }

  std::optional<float> scalar_operand(const Node& node, std::size_t index) const {
    return scalar_beside(graph_, node.inputs[index], node.inputs[1 - index]);
  }

  // NOLINTBEGIN(misc-no-recursion): `depth` bounds it.
  bool collect(const Node& node, Factors& factors, int depth) const {
    const bool divides = is_binary(&node, BinaryOp::divide) && scalar_operand(node, 1);
    if (!divides && !is_binary(&node, BinaryOp::multiply)) return false;
    for (std::size_t i = 0; i < 2; ++i) {
      const Node* maker = depth > 0 ? inner_maker(node.inputs[i]) : nullptr;
      if (const auto scalar = scalar_operand(node, i)) {
        factors.constant *= divides && i == 1 ? 1 / *scalar : *scalar;
      } else if (maker == nullptr || !collect(*maker, factors, depth - 1)) {
        factors.values.push_back(node.inputs[i]);
      }
    }
    return true;
  }

  std::optional<Cubic> cubic_in(ValueId x, ValueId id, int depth = 5) const {
    if (id == x) return Cubic{0, 1};
    if (const auto scalar = scalar_beside(graph_, id, x)) return Cubic{*scalar};
    const Node* maker = depth > 0 && is_float32(graph_, id) ? use_def_.producer(id) : nullptr;
    if (is_unary(maker, UnaryOp::square) && maker->inputs[0] == x) return Cubic{0, 0, 1};
    const auto* binary = layer_of<Binary>(maker, 2);
    if (binary == nullptr || !binary->clamp.is_open()) return std::nullopt;
    std::optional<Cubic> a = cubic_in(x, maker->inputs[0], depth - 1);
    const std::optional<Cubic> b = a ? cubic_in(x, maker->inputs[1], depth - 1) : std::nullopt;
    if (!a || !b) return std::nullopt;
    if (binary->op == BinaryOp::multiply) return cubic_product(*a, *b);
    if (binary->op == BinaryOp::add) {
      for (std::size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
      return a;
    }
    if (*b != Cubic{(*b)[0]}) return std::nullopt;
    if (binary->op == BinaryOp::divide) return cubic_product(*a, {1 / (*b)[0]});
    const bool cubes = binary->op == BinaryOp::power && *a == Cubic{0, 1} && (*b)[0] == 3;
    return cubes ? std::optional(Cubic{0, 0, 0, 1}) : std::nullopt;
  }
  // NOLINTEND(misc-no-recursion)

  std::optional<UnaryOp> match(ValueId x, ValueId gate_value, float constant) const {
    const Node* gate = inner_maker(gate_value);
    if (is_binary(gate, BinaryOp::add)) {
      return nearly(constant, 0.5F) ? match_gelu(x, *gate) : std::nullopt;
    }
    const auto* unary = layer_of<Unary>(gate, 1);
    if (unary == nullptr) return std::nullopt;
    const auto [op, alpha, beta] = unary->function;
    const ValueId argument = gate->inputs[0];
    if (op == UnaryOp::clamp && alpha == 0 && beta == 6 && nearly(constant, 1.0F / 6) &&
        cubic_in(x, argument) == Cubic{3, 1}) {
      return UnaryOp::hard_swish;
    }
    if (constant != 1) return std::nullopt;
    if (op == UnaryOp::sigmoid && argument == x) return UnaryOp::silu;
    if (op == UnaryOp::hard_sigmoid && argument == x && nearly(alpha, 1.0F / 6) && beta == 0.5F) {
      return UnaryOp::hard_swish;
    }
    const Node* inner = inner_maker(argument);
    const bool is_mish =
        op == UnaryOp::tanh && is_unary(inner, UnaryOp::softplus) && inner->inputs[0] == x;
    return is_mish ? std::optional(UnaryOp::mish) : std::nullopt;
  }

  std::optional<UnaryOp> match_gelu(ValueId x, const Node& sum) const {
    for (std::size_t i = 0; i < 2; ++i) {
      if (scalar_operand(sum, i) != 1.0F) continue;
      const Node* curve = inner_maker(sum.inputs[1 - i]);
      if (is_unary(curve, UnaryOp::erf) &&
          nearly(cubic_in(x, curve->inputs[0]), {0, 0.70710678F})) {
        return UnaryOp::gelu;
      }
      if (is_unary(curve, UnaryOp::tanh) &&
          nearly(cubic_in(x, curve->inputs[0]), {0, 0.79788456F, 0, 0.035677408F})) {
        return UnaryOp::gelu_tanh;
      }
    }
    return std::nullopt;
  }

  Graph& graph_;
  UseDef use_def_;
};

}  // namespace

bool recognize_activations(Graph& graph) {
  const auto could_be_gate = [&](const Node& node) {
    return layer_of<Unary>(&node, 1) != nullptr && is_float32(graph, node.outputs[0]);
  };
  if (!any_node(graph, could_be_gate)) return false;
  const ActivationMatcher matcher(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (matcher.rewrite(node)) sweep.note_change();
  });
}

}  // namespace kvant::core
