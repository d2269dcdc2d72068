#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/math/compare.h"
#include "layers/nn/softmax.h"

namespace kvant::core {

bool simplify_nan_guards(Graph& graph) {
  if (!contains<Select>(graph)) return false;
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    if (layer_of<Select>(&node, 3) == nullptr) return;
    const ValueId shares = node.inputs[2];
    const Node* test = use_def.producer(node.inputs[0]);
    const auto* compare = layer_of<Compare>(test, 2);
    const auto* softmax = use_def.produced_by<Softmax>(shares);
    if (compare == nullptr || compare->op != Compare::Op::not_equal ||
        test->inputs != ValueIds{shares, shares} || softmax == nullptr || softmax->logarithmic ||
        !is_float32(graph, shares) || scalar_beside(graph, node.inputs[1], shares) != 0.0F) {
      return;
    }
    // No share is negative, and NaN is not above the threshold.
    node.layer = Unary{{UnaryOp::thresholded_relu, 0}};
    node.inputs = {shares};
    sweep.note_change();
  });
}

}  // namespace kvant::core
