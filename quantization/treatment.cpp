#include "quantization/treatment.h"

#include <algorithm>

#include "graph/lowering/rewriting.h"
#include "layers/binary.h"
#include "layers/fake_quantize.h"
#include "layers/gather.h"
#include "layers/pooling.h"
#include "layers/reduce.h"
#include "layers/resize.h"
#include "layers/unary.h"

namespace kvant::core {
namespace {

template <class Op>
bool is_among(Op op, std::initializer_list<Op> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

// Steps and poles turn a small error in an operand into a large one, and powers need more range
// than even steps cover.
bool is_sensitive(const Node& node, const std::vector<bool>& varies) {
  if (const auto* unary = node.layer.as<Unary>()) {
    return is_among(unary->function.op,
                    {UnaryOp::ceil, UnaryOp::cos, UnaryOp::exp, UnaryOp::floor, UnaryOp::log,
                     UnaryOp::reciprocal, UnaryOp::round, UnaryOp::rsqrt, UnaryOp::sign,
                     UnaryOp::sin, UnaryOp::sqrt, UnaryOp::square});
  }
  if (const auto* binary = node.layer.as<Binary>()) {
    if (binary->op == BinaryOp::divide) return node.inputs.size() < 2 || varies[node.inputs[1]];
    return !is_among(binary->op, {BinaryOp::add, BinaryOp::subtract, BinaryOp::multiply,
                                  BinaryOp::minimum, BinaryOp::maximum, BinaryOp::prelu});
  }
  if (const auto* reduce = node.layer.as<Reduce>()) return reduce->kind == Reduce::Kind::product;
  return node.layer.as<FakeQuantize>() != nullptr ||
         node.layer.as<FakeQuantizeGradients>() != nullptr;
}

bool only_selects(const Layer& layer) {
  if (const auto* pooling = layer.as<Pooling>()) return pooling->kind == Pooling::Kind::max;
  return layer.as<Resize>() != nullptr || layer.as<Gather>() != nullptr;
}

}  // namespace

Treatment treatment_of(const Graph& graph, const Node& node, const std::vector<bool>& varies) {
  const Role role = node.layer.role();
  if (role == Role::measures) return Treatment::ignores;
  const bool gives_floats = std::all_of(node.outputs.begin(), node.outputs.end(),
                                        [&](ValueId id) { return is_float(graph[id].dtype); });
  const bool has_operand = !node.inputs.empty() && node.inputs[0] != no_value;
  if (role == Role::opaque || !node.guards.empty() || !gives_floats || !has_operand ||
      is_sensitive(node, varies)) {
    return Treatment::needs_floats;
  }
  if (role == Role::moves_first || role == Role::view) return Treatment::moves;
  if (role == Role::moves_all) return Treatment::joins;
  if (product_options(node) != nullptr) return Treatment::multiplies;
  return only_selects(node.layer) ? Treatment::selects : Treatment::adapts;
}

}  // namespace kvant::core
