#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/shape/reshape.h"

namespace kvant::core {

bool view_idle_transposes(Graph& graph) {
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    const Ints* order = transpose_order(&node);
    if (order == nullptr || !graph.has_ranks(node)) return;
    if (!moves_no_data(graph[node.inputs[0]].shape, *order)) return;
    const auto view = reshape_between(graph[node.inputs[0]].shape, graph[node.outputs[0]].shape);
    if (!view) return;
    node.layer = *view;
    sweep.note_change();
  });
}

}  // namespace kvant::core
