#include "graph/lowering/rewriting.h"

#include "base/limits.h"
#include "layers/nn/matmul.h"
#include "layers/quant/convert.h"
#include "layers/shape/transpose.h"

namespace kvant::core {

bool Sweep::run(const std::function<void(Node&)>& visit) {
  // NOLINTNEXTLINE(modernize-loop-convert): adding nodes invalidates iterators.
  for (std::size_t i = 0, count = graph_.nodes.size(); i < count; ++i) {
    Node& node = graph_.nodes[i];
    if (node.outputs.empty()) continue;
    for (ValueId& id : node.inputs) id = replacements_.target_of(id);
    visit(node);
  }
  replacements_.apply(graph_);
  return changed_;
}

void Sweep::replace(Node& node, ValueId value) {
  replacements_.add(node.outputs[0], value);
  node.outputs.clear();
  changed_ = true;
}

bool has_operands(const Node& node, std::size_t inputs) {
  return node.inputs.size() == inputs && node.outputs.size() == 1 &&
         std::find(node.inputs.begin(), node.inputs.end(), no_value) == node.inputs.end();
}

bool is_binary(const Node* node, BinaryOp op) {
  const auto* binary = layer_of<Binary>(node, 2);
  return binary != nullptr && binary->op == op && binary->clamp.is_open();
}

bool is_unary(const Node* node, UnaryOp op) {
  const auto* unary = layer_of<Unary>(node, 1);
  return unary != nullptr && unary->function.op == op;
}

bool is_float32(const Graph& graph, ValueId id) {
  return graph[id].dtype == DType::float32 && !graph[id].quant;
}

bool dequantizes(const Graph& graph, const Node& node) {
  return layer_of<Convert>(&node, 1) != nullptr && graph[node.inputs[0]].quant &&
         is_float32(graph, node.outputs[0]);
}

std::optional<float> scalar_beside(const Graph& graph, ValueId id, ValueId other) {
  const Value& value = graph[id];
  const int room = graph[other].has_rank() ? graph[other].shape.rank() : 0;
  if (!value.constant || !value.is_real() || value.dtype == DType::float64 || value.count() != 1 ||
      value.shape.rank() > room) {
    return std::nullopt;
  }
  return *dequantize(graph.constant(id)).data<float>();
}

const GemmOptions* gemm_options(const Node& node) {
  if (node.outputs.size() != 1 || node.inputs.size() < 2 || node.inputs.size() > 4 ||
      node.inputs[0] == no_value || node.inputs[1] == no_value) {
    return nullptr;
  }
  return node.layer.gemm_options();
}

void set_gemm_options(Node& node, const GemmOptions& options) {
  node.layer = node.layer.with_gemm_options(options);
}

std::optional<int> column_axis(const Graph& graph, const Node& node) {
  const Value& right = graph[node.inputs[1]];
  if (!right.has_rank() || right.shape.rank() < 2) return std::nullopt;
  const auto* matmul = node.layer.as<MatMul>();
  return matmul == nullptr ? 0 : right.shape.rank() - (matmul->transpose_right ? 2 : 1);
}

bool has_integer_right(const Graph& graph, const Node& node, ValueId right) {
  const QuantParams& params = graph[right].quant;
  return bits_of(graph[right].dtype) <= 16 &&
         (params.is_per_tensor() || (params.scheme() == QuantParams::Scheme::per_axis &&
                                     params.axis() == column_axis(graph, node)));
}

std::size_t carried_inputs(const Node& node) {
  if (node.inputs.empty() || node.inputs[0] == no_value) return 0;
  if (node.layer.role() != Role::copies_all) return node.layer.traits().picks ? 1 : 0;
  return has_operands(node, node.inputs.size()) ? node.inputs.size() : 0;
}

std::vector<Node*> carry_codes(Graph& graph, Node& node, const ValueIds& codes,
                               const Layer& restore) {
  std::copy(codes.begin(), codes.end(), node.inputs.begin());
  std::vector<Node*> restoring;
  for (ValueId& output : node.outputs) {
    const ValueId moved =
        graph.add_value(graph[codes[0]].dtype, graph[codes[0]].quant, graph[output].name);
    restoring.push_back(&add_node_near(graph, node, restore, {moved}, output));
    output = moved;
  }
  return restoring;
}

ValueIds common_codes(const Graph& graph, const Node& node,
                      const ValueFacts<ValueId>& codes_behind) {
  ValueIds codes;
  for (std::size_t i = 0, count = carried_inputs(node); i < count; ++i) {
    const ValueId* found = codes_behind.find(node.inputs[i]);
    if (found == nullptr || !graph[*found].has_faithful_codes()) return {};
    codes.push_back(*found);
    if (!graph[*found].same_encoding(graph[codes[0]])) return {};
  }
  const auto keeps_encoding = [&](ValueId id) {
    return graph[id].same_encoding(graph[node.inputs[0]]);
  };
  const bool only_carries =
      !codes.empty() && std::all_of(node.outputs.begin(), node.outputs.end(), keeps_encoding);
  return only_carries ? codes : ValueIds();
}

Node& add_node_near(Graph& graph, const Node& near, Layer layer, ValueIds inputs, ValueId output) {
  return graph.add_node(std::move(layer), std::move(inputs), {output}, near.name);
}

void give_shape(Graph& graph, ValueId id, const Ints& dims, const Value& like) {
  if (like.has_shape) return graph.set_shape(id, dims);
  graph[id].shape = Shape::partial(dims);
  graph[id].has_partial_shape = true;
}

std::int64_t usual_bytes(const Value& value) {
  constexpr double usual_size = 32;
  double bits = bits_of(value.dtype);
  for (const std::int64_t size : value.shape.dims())
    bits *= is_known(size) ? static_cast<double>(size) : usual_size;
  return static_cast<std::int64_t>(std::min((bits + 7) / 8, 0x1p40));
}

void take_over(Node& node, Node& reader) {
  node.outputs = std::move(reader.outputs);
  reader.outputs.clear();
}

const Ints* transpose_order(const Node* node) {
  const auto* transpose = layer_of<Transpose>(node, 1);
  if (transpose == nullptr) return nullptr;
  const Ints& order = transpose->order;
  if (order.empty() || order.size() > max_rank) return nullptr;
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) {
    if (std::find(order.begin(), order.end(), axis) == order.end()) return nullptr;
  }
  return &order;
}

bool moves_no_data(const Shape& shape, const Ints& order) {
  Ints long_axes = order;
  std::erase_if(long_axes, [&](std::int64_t axis) { return shape[axis] == 1; });
  return std::is_sorted(long_axes.begin(), long_axes.end());
}

}  // namespace kvant::core
