#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/nn/softmax.h"

namespace kvant::core {

bool fold_softmax_scale(Graph& graph) {
  if (!contains<Softmax>(graph)) return false;
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    const auto* softmax = layer_of<Softmax>(&node, 1);
    if (softmax == nullptr || softmax->logarithmic || !is_float32(graph, node.inputs[0])) return;
    const Node* scaling = use_def.producer(node.inputs[0]);
    const bool divides = is_binary(scaling, BinaryOp::divide);
    if (!divides && !is_binary(scaling, BinaryOp::multiply)) return;
    for (int side = 0; side < (divides ? 1 : 2); ++side) {
      const ValueId scores = scaling->inputs[side];
      const auto scalar = scalar_beside(graph, scaling->inputs[1 - side], scores);
      if (!scalar || !is_float32(graph, scores)) continue;
      Softmax scaled = *softmax;
      scaled.beta = divides ? scaled.beta / *scalar : scaled.beta * *scalar;
      if (!Softmax::suits_beta(scaled.beta)) return;
      node.layer = scaled;
      node.inputs[0] = scores;
      return sweep.note_change();
    }
  });
}

}  // namespace kvant::core
