#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "layers/quant/convert.h"
#include "layers/shape/pad.h"

namespace kvant::core {
namespace {

bool reinterprets(const Graph& graph, const Node* node) {
  return layer_of<Reinterpret>(node, 1) != nullptr &&
         graph[node->inputs[0]].dtype == graph[node->outputs[0]].dtype;
}

// Padding plain integers adds a code, and padding codes adds a real. Returns whether it can be
// told.
bool restate_pad_value(Node& node, const TensorType& codes) {
  const auto* pad = node.layer.as<Pad>();
  if (pad == nullptr) return true;
  if (node.inputs.size() > 2 && node.inputs[2] != no_value) return false;
  Pad restated = *pad;
  restated.value = codes.dequantizer()(TensorType{codes.dtype}.quantizer()(pad->value));
  node.layer = restated;
  return true;
}

// An input that is only ever read under one scale and zero point gets them, so that the caller can
// quantize for it.
bool give_inputs_their_parameters(Graph& graph) {
  const UseDef use_def(graph);
  bool changed = false;
  for (const Port& port : graph.inputs) {
    const auto readers = use_def.readers(port.value);
    if (graph[port.value].quant || readers.empty() || use_def.is_result(port.value)) continue;
    const Value& first = graph[readers[0]->outputs[0]];
    const auto agrees = [&](const Node* reader) {
      return reinterprets(graph, reader) && graph[reader->outputs[0]].same_encoding(first);
    };
    if (!first.quant.is_per_tensor() || !std::all_of(readers.begin(), readers.end(), agrees))
      continue;
    graph[port.value].quant = first.quant;
    changed = true;
  }
  return changed;
}

}  // namespace

bool cancel_reinterprets(Graph& graph) {
  if (!contains<Reinterpret>(graph)) return false;
  Sweep sweep(graph);
  if (give_inputs_their_parameters(graph)) sweep.note_change();
  ValueFacts<ValueId> codes_behind;
  bool changed = sweep.run([&](Node& node) {
    if (reinterprets(graph, &node) ||
        (node.layer.role() == Role::measures && has_operands(node, 1))) {
      if (const ValueId* codes = codes_behind.find(node.inputs[0])) {
        node.inputs[0] = *codes;
        sweep.note_change();
      }
      if (!reinterprets(graph, &node)) return;
      const Value& output = graph[node.outputs[0]];
      if (graph[node.inputs[0]].same_encoding(output)) return sweep.replace(node, node.inputs[0]);
      if (!output.quant) codes_behind.set(node.outputs[0], node.inputs[0]);
    } else if (const ValueIds codes = common_codes(graph, node, codes_behind);
               !codes.empty() && restate_pad_value(node, graph[codes[0]])) {
      for (const Node* plain : carry_codes(graph, node, codes, Reinterpret{})) {
        codes_behind.set(plain->outputs[0], plain->inputs[0]);
      }
      sweep.note_change();
    }
  });
  // Outputs keep their parameters too, so that the caller can dequantize them.
  for (Port& port : graph.outputs) {
    if (const ValueId* codes = codes_behind.find(port.value);
        codes != nullptr && graph[*codes].quant.is_per_tensor()) {
      port.value = *codes;
      changed = true;
    }
  }
  return changed;
}

}  // namespace kvant::core
