#include <algorithm>
#include <numeric>

#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/passes/passes.h"
#include "graph/shape_inference.h"
#include "graph/use_def.h"
#include "layers/core/float_kernel.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "layers/shape/transpose.h"

namespace kvant::core::cpu {
namespace {

bool can_move(const Value& value) { return value.constant || value.quant.has_one_scale(); }

// The order that takes `axis` to the end.
Ints order_with_last(int rank, std::int64_t axis) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

ValueId add_transpose(Graph& graph, const Node& near, ValueId input, const Ints& order) {
  if (graph[input].constant)
    return graph.add_constant(graph.constant(input).transposed(order), graph[input].name);
  const ValueId output =
      graph.add_layer_near(near, Transpose{order}, {input}, graph[input].dtype, graph[input].quant);
  infer_shapes(graph, graph.nodes.back());
  return output;
}

// `node` becomes `layer` on `inputs`, followed by a transpose.
void compute_then_transpose(Graph& graph, Node& node, const Layer& layer, const ValueIds& inputs,
                            const Ints& order) {
  const Value& output = graph[node.outputs[0]];
  node.inputs = {graph.add_layer_near(node, layer, inputs, output.dtype, output.quant)};
  infer_shapes(graph, graph.nodes.back());
  node.layer = Transpose{order};
  node.backend = {};
}

void arrange_matmul(Graph& graph, Node& node, MatMul matmul) {
  const Value& left = graph[node.inputs[0]];
  const Value& right = graph[node.inputs[1]];
  if (!can_move(left) || !can_move(right) || !can_move(graph[node.outputs[0]]) ||
      left.shape.rank() < 2)
    return;
  const int output_rank = graph[node.outputs[0]].shape.rank();
  // Weights are packed on the right, and A * B is the transpose of B' * A'.
  if (left.constant && !right.constant && right.shape.rank() >= 2 && node.inputs.size() == 2 &&
      matmul.options.dynamic == GemmOptions::Dynamic::off) {
    const ValueId rows =
        matmul.transpose_right
            ? node.inputs[1]
            : add_transpose(graph, node, node.inputs[1],
                            order_with_last(right.shape.rank(), right.shape.rank() - 2));
    compute_then_transpose(graph, node, MatMul{false, !matmul.transpose_left, matmul.options},
                           {rows, node.inputs[0]}, order_with_last(output_rank, output_rank - 2));
  } else if (matmul.transpose_left) {
    node.inputs[0] = add_transpose(graph, node, node.inputs[0],
                                   order_with_last(left.shape.rank(), left.shape.rank() - 2));
    matmul.transpose_left = false;
    node.layer = matmul;
    node.backend = {};
  }
}

void arrange_softmax(Graph& graph, Node& node, Softmax softmax) {
  const Shape& shape = graph[node.inputs[0]].shape;
  if (softmax.through_last_axis || AxisRows(shape, softmax.axis).inner == 1 ||
      !can_move(graph[node.inputs[0]]) || !can_move(graph[node.outputs[0]]))
    return;
  const Ints order = order_with_last(shape.rank(), softmax.axis);
  softmax.axis = -1;
  compute_then_transpose(graph, node, softmax, {add_transpose(graph, node, node.inputs[0], order)},
                         inverse_permutation(order));
}

void arrange_arg_extreme(Graph& graph, Node& node, ArgExtreme extreme) {
  const Value& input = graph[node.inputs[0]];
  if ((!is_8_bit(input.dtype) && !is_streamable(input)) || !can_move(input) ||
      AxisRows(input.shape, extreme.axis).inner == 1)
    return;
  // The other axes keep their order, so the output's bytes do too.
  node.inputs[0] =
      add_transpose(graph, node, node.inputs[0], order_with_last(input.shape.rank(), extreme.axis));
  extreme.axis = input.shape.rank() - 1;
  node.layer = extreme;
  node.backend = {};
}

// Kept and reduced axes each keep their order, and so do the outputs and each one's terms.
void arrange_reduce(Graph& graph, Node& node, Reduce reduce) {
  const Value& input = graph[node.inputs[0]];
  if (reduce.has_neighbouring_axes() || !is_streamable(input) || !can_move(graph[node.outputs[0]]))
    return;
  // Kept axes after the last reduced one stay, since vectors run along them.
  const std::int64_t end = reduce.axes.back() + 1;
  Ints order;
  for (std::int64_t axis = 0; axis < input.shape.rank(); ++axis) {
    if (axis + 1 == end) order.insert(order.end(), reduce.axes.begin(), reduce.axes.end());
    if (!std::ranges::binary_search(reduce.axes, axis)) order.push_back(axis);
  }
  std::iota(reduce.axes.begin(), reduce.axes.end(), end - std::ssize(reduce.axes));
  const ValueId moved = add_transpose(graph, node, node.inputs[0], order);
  const Value& output = graph[node.outputs[0]];
  node.inputs = {graph.add_layer_near(node, reduce, {moved}, output.dtype, output.quant)};
  infer_shapes(graph, graph.nodes.back());
  node.layer = Reshape{.dims = output.shape.dims()};
  node.backend = {};
}

}  // namespace

void arrange_axes(Graph& graph) {
  const std::size_t values = graph.values.size();
  for (std::size_t index = 0, count = graph.nodes.size(); index < count; ++index) {
    Node& node = graph.nodes[index];
    if (!is_on_host(node)) continue;
    if (const auto* matmul = node.layer.as<MatMul>()) {
      arrange_matmul(graph, node, *matmul);
    } else if (const auto* softmax = node.layer.as<Softmax>()) {
      arrange_softmax(graph, node, *softmax);
    } else if (const auto* extreme = node.layer.as<ArgExtreme>()) {
      arrange_arg_extreme(graph, node, *extreme);
    } else if (const auto* reduce = node.layer.as<Reduce>()) {
      arrange_reduce(graph, node, *reduce);
    }
  }
  if (graph.values.size() != values) eliminate_dead_code(graph);
}

}  // namespace kvant::core::cpu
