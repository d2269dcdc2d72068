#include "test/graph/lowering/lowering_fixture.h"

#include "graph/lowering/lower.h"
#include "graph/shape_inference.h"
#include "layers/quant/convert.h"
#include "layers/shape/transpose.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

// Resolving folds a graph whose inputs are constants, so no pass takes part.
std::vector<QuantizedTensor> folded_outputs(Graph graph, const std::vector<Tensor>& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) graph[graph.inputs[i].value].constant = inputs[i];
  graph.inputs.clear();
  infer_shapes(graph);
  std::vector<QuantizedTensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) outputs.push_back(graph.constant(port.value));
  return outputs;
}

std::string marked_layer_names(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) {
    names +=
        text(names.empty() ? "" : " ", node.layer.name(), graph[node.outputs[0]].quant ? "*" : "");
  }
  return names;
}

}  // namespace

ValueId Lowering::input(const Shape& shape, const Encoding& encoding) {
  return graph.add_input(text("x", graph.inputs.size()), encoding.dtype, shape.dims(),
                         encoding.quant);
}

ValueId Lowering::layer(const Layer& added, const ValueIds& inputs) {
  return graph.add_layer(added, inputs, graph[inputs[0]].dtype, graph[inputs[0]].quant);
}

ValueId Lowering::converted(ValueId x, const Encoding& encoding) {
  return graph.add_layer(Convert{}, {x}, encoding.dtype, encoding.quant);
}

ValueId Lowering::convolved(ValueId x, ValueId filters, const Convolution& convolution) {
  const Transpose channels_last{{0, 2, 3, 1}};
  const ValueIds operands = {layer(channels_last, {x}), layer(channels_last, {filters})};
  return layer(Transpose{{0, 3, 1, 2}}, {layer(convolution, operands)});
}

std::string Lowering::lowered(const ValueIds& outputs, double slack) {
  for (const ValueId id : outputs) graph.add_output(text("y", id), id);
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& port : graph.inputs) {
    inputs.push_back(random.tensor(graph[port.value].dtype, port.dims));
  }
  keep_seed(graph);
  const std::vector<QuantizedTensor> before = folded_outputs(graph, inputs);
  lower(graph);
  const std::vector<QuantizedTensor> after = folded_outputs(graph, inputs);
  for (std::size_t i = 0; i < before.size(); ++i) {
    EXPECT_EQ(after[i].codes().shape(), before[i].codes().shape());
    EXPECT_TRUE(slack == 0 ? identical(after[i].codes(), before[i].codes())
                           : close_to(after[i], doubles(before[i]), slack));
  }
  std::string names = marked_layer_names(graph);
  lower(graph);
  EXPECT_EQ(marked_layer_names(graph), names);
  graph = {};
  return names;
}

}  // namespace kvant::core::testing
