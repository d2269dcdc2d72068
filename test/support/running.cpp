#include "test/support/running.h"

#include "graph/subgraph.h"
#include "layers/control/if.h"
#include "tensor/elements.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

Graph one_layer_graph(const Layer& layer, const std::vector<QuantizedTensor>& inputs,
                      const std::vector<Encoding>& outputs) {
  Graph graph;
  Node node{layer};
  for (const QuantizedTensor& input : inputs) {
    const TensorType type = input.type();
    node.inputs.push_back(node.inputs.empty()
                              ? graph.add_input("x", type.dtype, type.shape.dims(), type.quant)
                              : graph.add_constant(input));
  }
  for (const Encoding& output : outputs) {
    node.outputs.push_back(graph.add_value(output.dtype, output.quant));
    graph.add_output(text("y", node.outputs.size()), node.outputs.back());
  }
  graph.nodes.push_back(node);
  return graph;
}

}  // namespace

std::vector<QuantizedTensor> compute_all(const Layer& layer,
                                         const std::vector<QuantizedTensor>& inputs,
                                         const std::vector<Encoding>& outputs) {
  Operands operands;
  for (const QuantizedTensor& input : inputs)
    operands.inputs.emplace_back(Operand{input.type(), input.codes()});
  for (const Encoding& output : outputs)
    operands.outputs.push_back({{output.dtype, {}, output.quant}});
  const Layer resolved = layer.resolve(operands);
  keep_seed(one_layer_graph(layer, inputs, outputs));
  std::vector<QuantizedTensor> results;
  for (const Tensor& codes : evaluate(resolved, operands))
    results.emplace_back(codes, outputs[results.size()].quant);
  return results;
}

QuantizedTensor compute(const Layer& layer, const std::vector<QuantizedTensor>& inputs,
                        const Encoding& output) {
  return compute_all(layer, inputs, {output})[0];
}

std::vector<QuantizedTensor> run_graph(const Graph& graph, const std::vector<Tensor>& inputs,
                                       const Settings& settings) {
  keep_seed(graph);
  return Runner(std::make_shared<const Model>(graph), settings).run_on(inputs);
}

ValueId add_if(Graph& graph, ValueId condition, const std::function<ValueId()>& if_true,
               const std::function<ValueId()>& if_false) {
  ValueId result = no_value;
  const auto branch = [&](const std::function<ValueId()>& add) {
    const std::size_t first_node = graph.nodes.size();
    result = add();
    return extract_subgraph(graph, first_node, {}, {result});
  };
  const ExtractedGraph first = branch(if_true);
  const ExtractedGraph second = branch(if_false);
  const ValueId output = graph.add_value_like(result);
  set_branches(graph.add_node(If{}, {condition}, {output}), first, second);
  return output;
}

::testing::AssertionResult identical(const QuantizedTensor& actual,
                                     const QuantizedTensor& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  if (actual.type() != expected.type()) {
    return ::testing::AssertionFailure() << text(actual.type(), ", expected ", expected.type());
  }
  const std::vector<float> ours = actual.codes().to_floats();
  const std::vector<float> theirs = expected.codes().to_floats();
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (bit_cast<std::uint32_t>(ours[i]) != bit_cast<std::uint32_t>(theirs[i])) {
      return ::testing::AssertionFailure() << text("element ", i, " of ", actual.type(), " is ",
                                                   ours[i], ", expected ", theirs[i]);
    }
  }
  return ::testing::AssertionFailure() << text("the low bits of ", actual.type(), " differ");
}

::testing::AssertionResult fails_with(const std::function<void()>& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "the message was: " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace kvant::core::testing
