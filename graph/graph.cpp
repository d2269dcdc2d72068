#include "graph/graph.h"

#include <algorithm>

#include "base/limits.h"
#include "base/memory_budget.h"

namespace kvant::core {
namespace {

// Passes copy a name to each of the many layers that they may make of one.
std::string shortened(std::string name) {
  return name.size() > max_name_bytes ? name.substr(0, max_name_bytes) : std::move(name);
}

}  // namespace

bool Port::is_dynamic() const {
  return std::find(dims.begin(), dims.end(), dynamic_size) != dims.end();
}

ValueId Graph::add_value(DType dtype, QuantParams quant, std::string name) {
  if (std::ssize(values) >= 8 * max_layers)
    fail(Fault::limit, "the model has over ", 8 * max_layers, " tensors");
  Value& value = values.push_back({});
  value.dtype = dtype;
  value.quant = std::move(quant);
  value.name = shortened(std::move(name));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_value_like(ValueId other) {
  return add_value(values[other].dtype, values[other].quant, values[other].name);
}

ValueId Graph::add_constant(const QuantizedTensor& tensor, std::string name) {
  const ValueId id = add_value(tensor.codes().dtype(), tensor.params(), std::move(name));
  values[id].constant = tensor.codes();
  values[id].shape = tensor.codes().shape();
  values[id].has_shape = true;
  return id;
}

ValueId Graph::add_input(std::string name, DType dtype, Ints dims, QuantParams quant) {
  const ValueId id = add_value(dtype, std::move(quant), name);
  const Port& port = inputs.emplace_back(Port{std::move(name), id, std::move(dims)});
  if (!port.is_dynamic()) set_shape(id, port.dims);
  return id;
}

void Graph::add_output(std::string name, ValueId value) {
  outputs.push_back({std::move(name), value});
}

ValueId Graph::add_state(const QuantizedTensor& initial, std::string name) {
  const ValueId id = add_value(initial.codes().dtype(), initial.params(), std::move(name));
  set_shape(id, initial.codes().shape());
  states.push_back({id, id, initial.codes()});
  return id;
}

Node& Graph::add_node(Layer layer, ValueIds node_inputs, ValueIds node_outputs, std::string name) {
  if (std::ssize(nodes) >= max_layers)
    fail(Fault::limit, "the model has over ", max_layers, " layers");
  check_budget(std::ssize(nodes) * layer_bytes_while_loading);
  return nodes.push_back(Node{std::move(layer), std::move(node_inputs), std::move(node_outputs),
                              shortened(std::move(name))});
}

ValueId Graph::add_layer(Layer layer, ValueIds node_inputs, DType dtype, QuantParams quant) {
  const ValueId id = add_value(dtype, std::move(quant));
  add_node(std::move(layer), std::move(node_inputs), {id});
  return id;
}

ValueId Graph::add_layer_near(const Node& near, Layer layer, ValueIds node_inputs, DType dtype,
                              QuantParams quant) {
  const ValueId id = add_layer(std::move(layer), std::move(node_inputs), dtype, std::move(quant));
  nodes.back().name = near.name;
  return id;
}

void Graph::set_shape(ValueId id, Shape shape) {
  Value& value = values[id];
  within([&] { value.quant.check(value.dtype, shape); }, "tensor ", Quoted{value.name});
  value.shape = std::move(shape);
  value.has_shape = true;
}

QuantizedTensor Graph::constant(ValueId id) const {
  return {values[id].require_constant("a weight"), values[id].quant};
}

bool Graph::has_shapes(const Node& node) const {
  const auto known = [&](ValueId id) { return id == no_value || values[id].has_shape; };
  return std::all_of(node.inputs.begin(), node.inputs.end(), known) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), known);
}

bool Graph::has_ranks(const Node& node) const {
  const auto known = [&](ValueId id) { return id == no_value || values[id].has_rank(); };
  return std::all_of(node.inputs.begin(), node.inputs.end(), known) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), known);
}

Operands Graph::operands(const Node& node) const {
  Operands operands;
  operands.inputs.resize(node.inputs.size());
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != no_value) operands.inputs[i].emplace(values[node.inputs[i]]);
  }
  operands.outputs.reserve(node.outputs.size());
  for (const ValueId id : node.outputs) operands.outputs.push_back(values[id]);
  return operands;
}

void Graph::check_state(const State& state, const TensorType& next) const {
  const Value& current = values[state.current];
  require(TensorType(current) == next, "the state ", Quoted{current.name}, " is ", current,
          " but is assigned ", next);
}

std::string to_text(const Node& node) {
  return node.name.empty() ? text("a ", node.layer.name(), " layer")
                           : text("layer ", quote(node.name), " (", node.layer.name(), ")");
}

}  // namespace kvant::core
