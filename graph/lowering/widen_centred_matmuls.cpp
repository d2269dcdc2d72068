#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"
#include "layers/shape/slice.h"

namespace kvant::core {
namespace {

// So many products of bytes less their zero points stay below 2^24, where floats are exact.
constexpr std::int64_t exact_float_depth = 256;
// So many such sums fit in an int32.
constexpr std::int64_t most_exact_parts = 128;

class MatMulWidener {
 public:
  MatMulWidener(Graph& graph, const UseDef& use_def, Node& node)
      : graph_(graph), use_def_(use_def), node_(node) {}

  bool run() {
    const auto* matmul = layer_of<MatMul>(&node_, 2);
    if (matmul == nullptr || !graph_.has_ranks(node_) || !is_float32(graph_, node_.outputs[0]) ||
        !matmul->options.clamp.is_open() || !is_centred(node_.inputs[0]) ||
        !is_centred(node_.inputs[1])) {
      return false;
    }
    const std::int64_t left_axis = matmul->transpose_left ? -2 : -1;
    const std::int64_t depth = graph_[node_.inputs[0]].shape[left_axis];
    if (!is_known(depth) || depth > exact_float_depth * most_exact_parts) return false;
    for (ValueId& id : node_.inputs) id = in_floats(id);
    if (depth <= exact_float_depth) return true;

    ValueId total = no_value;
    for (std::int64_t start = 0; start < depth; start += exact_float_depth) {
      const auto part = [&](std::size_t operand, std::int64_t axis) {
        return add(Slice{{start}, {start + exact_float_depth}, {axis}}, {node_.inputs[operand]});
      };
      const ValueIds parts = {part(0, left_axis), part(1, matmul->transpose_right ? -1 : -2)};
      const ValueId sums = add(Cast{}, {add(node_.layer, parts)}, DType::int32);
      total = total == no_value ? sums : add(Binary{}, {total, sums}, DType::int32);
    }
    node_.layer = Cast{};
    node_.inputs = {total};
    return true;
  }

 private:
  ValueId add(const Layer& layer, const ValueIds& inputs, DType dtype = DType::float32,
              const QuantParams& quant = {}) {
    return graph_.add_layer_near(node_, layer, inputs, dtype, quant);
  }

  const Node* maker_behind_transpose(ValueId id) const {
    const Node* maker = use_def_.producer(id);
    return transpose_order(maker) != nullptr ? use_def_.producer(maker->inputs[0]) : maker;
  }

  // Whether it is matrices of plain bytes less zero points of their type.
  bool is_centred(ValueId id) const {
    const Node* maker = maker_behind_transpose(id);
    if (!is_binary(maker, BinaryOp::subtract)) return false;
    const Value& codes = graph_[maker->inputs[0]];
    return graph_[id].dtype == DType::int16 && graph_[id].shape.rank() > 1 && !codes.quant &&
           is_8_bit(codes.dtype) && codes.same_encoding(graph_[maker->inputs[1]]);
  }

  ValueId in_floats(ValueId centred) {
    const Node* subtraction = maker_behind_transpose(centred);
    ValueIds operands = subtraction->inputs;
    for (ValueId& id : operands) {
      id = add(Reinterpret{}, {id}, graph_[id].dtype, QuantParams::per_tensor(1));
    }
    const ValueId floats = add(subtraction->layer, operands);
    const Node* maker = use_def_.producer(centred);
    return maker == subtraction ? floats : add(maker->layer, {floats});
  }

  Graph& graph_;
  const UseDef& use_def_;
  Node& node_;
};

}  // namespace

bool widen_centred_matmuls(Graph& graph) {
  const auto is_candidate = [&](const Node& node) {
    return layer_of<MatMul>(&node, 2) != nullptr && graph[node.inputs[1]].dtype == DType::int16;
  };
  if (!any_node(graph, is_candidate)) return false;
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (MatMulWidener(graph, use_def, node).run()) sweep.note_change();
  });
}

}  // namespace kvant::core
