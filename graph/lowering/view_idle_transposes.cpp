#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/shape/reshape.h"

namespace kvant::core {

bool view_idle_transposes(Graph& graph) {
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    const Ints* order = transpose_order(&node);
    if (order == nullptr || !graph.has_shapes(node)) return;
    if (!moves_no_data(graph[node.inputs[0]].shape, *order)) return;
    node.layer = Reshape{.dims = graph[node.outputs[0]].shape.dims()};
    sweep.note_change();
  });
}

}  // namespace kvant::core
