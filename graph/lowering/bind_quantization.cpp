#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"

namespace kvant::core {
namespace {

// Null while the parameters, or a shape that they need, are unknown. What is wrong with the node is
// left for `infer_shapes` to report; scales that are not finite stay with the general layer.
template <class Linear>
std::optional<QuantParams> constant_parameters(const Graph& graph, const Node& node, Linear layer) {
  if (!has_operands(node, 2) && !has_operands(node, 3)) return std::nullopt;
  const Value& scales = graph[node.inputs[1]];
  const bool has_zeros = node.inputs.size() == 3;
  if (!scales.constant || (has_zeros && !graph[node.inputs[2]].constant)) return std::nullopt;
  const QuantParams::Scheme scheme = layer.layout.scheme(scales.shape);
  const bool is_single = scheme == QuantParams::Scheme::per_tensor;
  if (!is_single && !graph[node.inputs[0]].has_rank()) return std::nullopt;
  try {
    Operands operands = graph.operands(node);
    layer.infer(operands);
    const Ints wide = has_zeros ? graph[node.inputs[2]].constant->to_ints() : Ints{0};
    QuantParams::ZeroPoints zeros(wide.begin(), wide.end());
    if (is_single)
      return QuantParams::per_tensor(*scales.constant->template data<float>(), zeros[0]);
    const int axis = static_cast<int>(layer.layout.axis);
    return scheme == QuantParams::Scheme::per_axis
               ? QuantParams::per_axis(axis, scales.constant->to_floats(), std::move(zeros))
               : QuantParams::per_block(axis, layer.layout.block_size, scales.constant->to_floats(),
                                        std::move(zeros));
  } catch (const Error& error) {
    if (error.fault() == Fault::limit) throw;
    return std::nullopt;
  }
}

void bind_quantize(Graph& graph, Node& node, const QuantParams& params) {
  const Value& floats = graph[node.inputs[0]];
  Value& plain = graph[node.outputs[0]];
  if (floats.constant) {
    plain.constant = quantize(*floats.constant, plain.dtype, params).codes();
    graph.set_shape(node.outputs[0], floats.shape);
    node.outputs.clear();
    return;
  }
  const ValueId codes =
      graph.add_layer_near(node, Convert{}, {node.inputs[0]}, plain.dtype, params);
  graph[codes].name = plain.name;
  node.layer = Reinterpret{};
  node.inputs = {codes};
}

void bind_dequantize(Graph& graph, Node& node, const QuantParams& params) {
  const Value& plain = graph[node.inputs[0]];
  const ValueId codes = plain.constant ? graph.add_constant({*plain.constant, params})
                                       : graph.add_layer_near(node, Reinterpret{}, {node.inputs[0]},
                                                              plain.dtype, params);
  graph[codes].name = plain.name;
  node.layer = Convert{};
  node.inputs = {codes};
}

}  // namespace

bool bind_quantization(Graph& graph) {
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    std::optional<QuantParams> params;
    if (const auto* to_codes = node.layer.as<QuantizeLinear>()) {
      params = constant_parameters(graph, node, *to_codes);
      if (params) bind_quantize(graph, node, *params);
    } else if (const auto* dequantizing = node.layer.as<DequantizeLinear>()) {
      params = constant_parameters(graph, node, *dequantizing);
      if (params) bind_dequantize(graph, node, *params);
    }
    if (params) sweep.note_change();
  });
}

}  // namespace kvant::core
