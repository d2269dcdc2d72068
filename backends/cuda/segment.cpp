#include "backends/cuda/segment.h"

#include <algorithm>

#include "backends/cuda/steps/steps.h"
#include "graph/use_def.h"

namespace kvant::core::cuda {
namespace {

template <class Visit>
void for_each_operand_read(const Node& node, const Visit& visit) {
  for (const ValueId id : node.inputs) {
    if (id != no_value) visit(id);
  }
}

// By node. Products go to the device, and with them the layers around them that can go at no extra
// crossing. In a graph without products, all go that can.
std::vector<bool> choose_nodes(const Graph& graph) {
  std::vector<bool> runnable;
  std::vector<bool> chosen;
  std::vector<bool> follows_gemm(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Operands operands = graph.operands(node);
    const bool is_fixed = graph.has_shapes(node) && node.bodies.empty();
    runnable.push_back(is_fixed && plan_step(node.layer, operands));
    bool follows = is_fixed && node.layer.multiply_accumulates(operands) > 0;
    for_each_operand_read(node, [&](ValueId id) { follows = follows || follows_gemm[id]; });
    chosen.push_back(runnable.back() && follows);
    for (const ValueId id : node.outputs) follows_gemm[id] = chosen.back();
  }
  if (std::find(chosen.begin(), chosen.end(), true) == chosen.end()) return runnable;

  std::vector<bool> device_reads(graph.values.size());
  std::vector<bool> host_reads(graph.values.size());
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const auto any_output = [&](const std::vector<bool>& marks) {
      return std::any_of(node.outputs.begin(), node.outputs.end(),
                         [&](ValueId id) { return marks[id]; });
    };
    if (runnable[index] && any_output(device_reads) && !any_output(host_reads))
      chosen[index] = true;
    for_each_operand_read(
        node, [&](ValueId id) { (chosen[index] ? device_reads : host_reads)[id] = true; });
  }
  return chosen;
}

// Nodes by turn. Host and device take turns, and each node runs in the first that it
// can, which gives the fewest.
using Groups = std::map<std::int64_t, std::vector<Node*>>;

Groups group_nodes(Graph& graph, const std::vector<bool>& chosen) {
  Ints turn_of(graph.values.size());  // odd turns are the device's
  Groups groups;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    std::int64_t turn = 0;
    for_each_operand_read(node, [&](ValueId id) { turn = std::max(turn, turn_of[id]); });
    if ((turn % 2 == 1) != chosen[index]) ++turn;
    for (const ValueId id : node.outputs) turn_of[id] = turn;
    if (chosen[index]) groups[turn].push_back(&node);
  }
  return groups;
}

// The node that stands for these, which are in running order.
Node join_nodes(const Graph& graph, const UseDef& use_def, const std::vector<Node*>& nodes) {
  Graph layers;
  std::map<ValueId, ValueId> inner_id;
  std::map<ValueId, std::size_t> inner_reads;
  ValueIds inputs;
  const auto adopt = [&](ValueId id) {
    layers.values.push_back(graph[id]);
    return inner_id[id] = static_cast<ValueId>(layers.values.size() - 1);
  };
  for (const Node* node : nodes) {
    Node& copy = layers.add_node(node->layer, node->inputs, node->outputs, node->name);
    copy.backend = backend_name;
    for (ValueId& id : copy.inputs) {
      if (id == no_value) continue;
      ++inner_reads[id];
      if (!inner_id.contains(id)) {
        const ValueId adopted = adopt(id);
        if (!graph[id].constant) {
          layers.inputs.push_back({.value = adopted});
          inputs.push_back(id);
        }
      }
      id = inner_id[id];
    }
    for (ValueId& id : copy.outputs) id = adopt(id);
  }
  ValueIds outputs;
  std::vector<int> updated_inputs;
  for (const Node* node : nodes) {
    for (const ValueId id : node->outputs) {
      if (!use_def.is_result(id) && use_def.readers(id).size() == inner_reads[id]) continue;
      layers.outputs.push_back({.value = inner_id[id]});
      outputs.push_back(id);
      const bool updates =
          node->layer.traits().updates_in_place && inner_reads[node->inputs[0]] == 1;
      const auto source = updates ? std::ranges::find(inputs, node->inputs[0]) : inputs.end();
      updated_inputs.push_back(source != inputs.end() ? static_cast<int>(source - inputs.begin())
                                                      : -1);
    }
  }
  return {Segment{std::make_shared<const Graph>(std::move(layers)), std::move(updated_inputs)},
          std::move(inputs), std::move(outputs), nodes.back()->name, backend_name};
}

}  // namespace

void Segment::infer(Operands& operands) const {
  for (std::size_t i = 0; i < operands.outputs.size(); ++i) {
    operands.outputs[i].shape = (*layers)[layers->outputs[i].value].shape;
  }
}

Kernel Segment::reference(const Operands& /*operands*/) {
  fail(Fault::unsupported, "it runs only on the GPU");
}

std::int64_t Segment::multiply_accumulates(const Operands& /*operands*/) const {
  std::int64_t total = 0;
  for (const Node& node : layers->nodes)
    total += node.layer.multiply_accumulates(layers->operands(node));
  return total;
}

void form_segments(Graph& graph) {
  const Groups groups = group_nodes(graph, choose_nodes(graph));
  const UseDef use_def(graph);
  for (const auto& [key, nodes] : groups) {
    Node segment = join_nodes(graph, use_def, nodes);
    for (Node* node : nodes) node->outputs.clear();
    *nodes.back() = std::move(segment);
  }
  eliminate_dead_code(graph);
}

}  // namespace kvant::core::cuda
