#include "graph/block_matmuls.h"

#include "layers/nn/block_matmul.h"
#include "layers/nn/matmul.h"
#include "tensor/block_types.h"

namespace kvant::core {

void use_8_bit_activations(Graph& graph, Node& node) {
  const auto* matmul = node.layer.as<MatMul>();
  if (matmul == nullptr || matmul->transpose_left || node.inputs[0] == no_value ||
      node.inputs[1] == no_value) {
    return;
  }
  const Value& right = graph[node.inputs[1]];
  const ValueId bias = node.inputs.size() > 2 ? node.inputs[2] : no_value;
  if (graph[node.inputs[0]].dtype != DType::float32 ||
      graph[node.outputs[0]].dtype != DType::float32 || !right.constant ||
      right.shape.rank() != 2 || right.count() == 0 || right.quant.block_size() == 0 ||
      (bias != no_value && !(graph[bias].constant && graph[bias].is_real()))) {
    return;
  }
  QuantizedTensor weights = graph.constant(node.inputs[1]);
  if (!matmul->transpose_right) weights = weights.transposed({1, 0});
  if (!BlockCodec::accepts(weights.type())) return;
  if (!matmul->transpose_right) node.inputs[1] = graph.add_constant(weights, right.name);
  node.layer = BlockMatMul{matmul->options.clamp};
}

}  // namespace kvant::core
