#include "graph/builder.h"

#include "layers/quant/convert.h"

namespace kvant::core {

ValueId GraphBuilder::add(const Layer& layer, const ValueIds& inputs) {
  require(!inputs.empty() && inputs[0] != no_value, "input 0 is missing");
  return add(layer, inputs, graph[inputs[0]]);
}

ValueId GraphBuilder::add(const Layer& layer, const ValueIds& inputs, const Encoding& output) {
  return add_many(layer, inputs, {output})[0];
}

ValueIds GraphBuilder::add_many(const Layer& layer, const ValueIds& inputs,
                                const std::vector<Encoding>& outputs) {
  ValueIds made;
  made.reserve(outputs.size());
  for (const Encoding& output : outputs)
    made.push_back(graph.add_value(output.dtype, output.quant, value_name()));
  add_node(layer, inputs, made);
  return made;
}

Node& GraphBuilder::add_node(const Layer& layer, const ValueIds& inputs, const ValueIds& outputs) {
  Node& node = graph.add_node(layer, inputs, outputs, name_);
  on_added(node);
  return node;
}

ValueId GraphBuilder::converted(ValueId id, const Encoding& encoding) {
  return graph[id].same_encoding({encoding.dtype, {}, encoding.quant})
             ? id
             : add(Convert{}, {id}, encoding);
}

ValueId GraphBuilder::constant(const QuantizedTensor& tensor, std::string name) {
  return graph.add_constant(tensor, std::move(name));
}

ValueId GraphBuilder::scalar(float value, DType dtype) {
  const Tensor tensor(dtype, Shape{});
  TensorType{dtype}.write_floats(&value, tensor.data());
  return constant(tensor);
}

ValueId GraphBuilder::list(const Ints& values) {
  return constant(Tensor::of_ints(DType::int64, {std::ssize(values)}, values));
}

}  // namespace kvant::core
