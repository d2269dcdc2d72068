#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/shape/concat.h"

namespace kvant::core {

bool distribute_functions(Graph& graph) {
  const auto joins_floats = [&](const Node& node) {
    return node.layer.as<Concat>() != nullptr && carried_inputs(node) > 0 &&
           is_float32(graph, node.outputs[0]);
  };
  if (!any_node(graph, joins_floats)) return false;
  const UseDef use_def(graph);
  const auto comes_from_bytes = [&](ValueId id) {
    const Node* maker = use_def.producer(id);
    return maker != nullptr && dequantizes(graph, *maker) &&
           graph[maker->inputs[0]].is_byte_codes();
  };
  Sweep sweep(graph);
  return sweep.run([&](Node& node) {
    Node* function = joins_floats(node) ? use_def.only_reader(node.outputs[0]) : nullptr;
    if (layer_of<Unary>(function, 1) == nullptr ||
        !std::all_of(node.inputs.begin(), node.inputs.end(), comes_from_bytes)) {
      return;
    }
    const Value& result = graph[function->outputs[0]];
    if (result.quant && !result.has_faithful_codes()) return;
    for (ValueId& id : node.inputs) {
      id = graph.add_layer_near(node, function->layer, use_def.producer(id)->inputs, result.dtype,
                                result.quant);
    }
    take_over(node, *function);
    sweep.note_change();
  });
}

}  // namespace kvant::core
