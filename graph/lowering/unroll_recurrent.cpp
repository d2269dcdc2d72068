#include "graph/lowering/unroll_recurrent.h"

#include "graph/topology.h"
#include "layers/recurrent.h"

namespace kvant::core {
namespace {

// Adds nodes in the branch of another, and under its name.
class NodeBuilder final : public LayerBuilder {
 public:
  NodeBuilder(Graph& graph, const Node& near) : graph_(graph), near_(near) {}

  ValueId constant(const Tensor& tensor) override { return graph_.add_constant(tensor); }

  ValueIds add(const Layer& layer, const ValueIds& inputs,
               const std::vector<TensorType>& encodings) override {
    ValueIds outputs;
    for (const TensorType& type : encodings) {
      outputs.push_back(graph_.add_value(type.dtype, type.quant));
    }
    graph_.add_node(layer, inputs, outputs, near_.name).guards = near_.guards;
    return outputs;
  }

 private:
  Graph& graph_;
  const Node& near_;
};

}  // namespace

bool unroll_recurrent(Graph& graph) {
  static_assert(LayerBuilder::left_out == no_value);
  Redirection replacements;
  for (std::size_t index = 0, count = graph.nodes.size(); index < count; ++index) {
    Node& node = graph.nodes[index];
    const auto* layer = node.layer.as<Recurrent>();
    if (layer == nullptr || node.outputs.empty() || !graph.has_shapes(node)) continue;
    NodeBuilder builder(graph, node);
    const ValueIds results =
        within([&] { return layer->unroll(graph.signature(node), node.inputs, builder); }, node);
    for (std::size_t i = 0; i < results.size(); ++i) replacements.add(node.outputs[i], results[i]);
    node.outputs.clear();
  }
  replacements.apply(graph);
  return !replacements.empty();
}

}  // namespace kvant::core
