#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"

namespace kvant::core {
namespace {

// The one node that reads the elements of `id`, if it gives a value of the same shape from them and
// constants alone.
const Node* only_function_of(const Graph& graph, const UseDef& use_def, ValueId id) {
  constexpr std::size_t most_readers = 16;
  if (use_def.readers(id).size() > most_readers) return nullptr;
  const Node* found = nullptr;
  for (const Node* reader : use_def.readers(id)) {
    if (reader->layer.role() == Role::measures) continue;
    if (found != nullptr) return nullptr;
    found = reader;
  }
  const auto is_given = [&](ValueId input) {
    return input == id || input == no_value || graph[input].constant;
  };
  const bool fits = found != nullptr && found->layer.traits().is_pointwise &&
                    graph.has_ranks(*found) && std::ranges::all_of(found->inputs, is_given) &&
                    graph[found->outputs[0]].shape == graph[id].shape;
  return fits ? found : nullptr;
}

}  // namespace

bool move_measures(Graph& graph) {
  const auto measures = [](const Node& node) {
    return node.layer.role() == Role::measures && has_operands(node, 1);
  };
  if (!any_node(graph, measures)) return false;
  const UseDef use_def(graph);
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    // `sink_dequantization` moves it up to codes.
    if (!measures(node) || graph[node.inputs[0]].quant) return;
    const Node* function = only_function_of(graph, use_def, node.inputs[0]);
    if (function == nullptr) return;
    node.inputs[0] = function->outputs[0];
    sweep.note_change();
  });
}

}  // namespace kvant::core
