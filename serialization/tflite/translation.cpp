#include "serialization/tflite/translation.h"

#include <algorithm>

#include "base/limits.h"
#include "graph/shape_inference.h"
#include "serialization/tflite/operator_table.h"

namespace kvant::core::tflite {
namespace {

void fold_if_constant(Graph& graph, Node& node, FoldingAllowance& allowance) {
  const auto all_inputs = [&](auto test) {
    return std::all_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId id) { return id == no_value || test(graph[id]); });
  };
  if (node.outputs.empty() || !all_inputs([](const Value& value) { return value.has_shape; }))
    return;
  const auto known = infer_or_defer(graph, node);
  if (!known) return;
  const Operands& operands = *known;
  if (node.layer.role() != Role::measures &&
      !all_inputs([](const Value& value) { return value.constant.has_value(); })) {
    return;
  }
  if (!allowance.affords(node.layer, operands)) return;
  const std::vector<Tensor> results = evaluate(node.layer, operands);
  for (std::size_t i = 0; i < results.size(); ++i) graph[node.outputs[i]].constant = results[i];
  node.outputs.clear();
}

}  // namespace

ValueIds Translation::call(std::int64_t index, const ValueIds& inputs, ValueIds* by_tensor) {
  if (depth_ > max_nesting) fail(Fault::limit, "subgraphs are nested over ", max_nesting, " deep");
  const Subgraph& subgraph = file.subgraph(index);
  file.spend(size_of(subgraph.tensors()) + 1);
  ValueIds values(size_of(subgraph.tensors()), no_value);
  const Ints parameters = file.ints(subgraph.inputs());
  require(parameters.size() == inputs.size(), "subgraph ", index, " takes ", parameters.size(),
          " inputs, not ", inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    entry(subgraph.tensors(), parameters[i], "tensor");
    values[parameters[i]] = inputs[i];
  }
  ++depth_;
  for (std::size_t i = 0; i < size_of(subgraph.operators()); ++i) {
    within([&] { translate(subgraph, entry(subgraph.operators(), i, "operator"), values); },
           "operator ", i);
  }
  --depth_;
  ValueIds outputs;
  for (const std::int64_t output : file.ints(subgraph.outputs())) {
    const TensorInfo& tensor = entry(subgraph.tensors(), output, "tensor");
    outputs.push_back(values[output] != no_value ? values[output] : read_stored(subgraph, tensor));
  }
  if (by_tensor != nullptr) *by_tensor = std::move(values);
  return outputs;
}

void Translation::translate(const Subgraph& subgraph, const OperatorInfo& info, ValueIds& values) {
  file.spend(16);
  const OperatorCode& code =
      entry(file.root().operator_codes(), info.code_index(), "operator code");
  const OperatorEntry* found = find_operator(code);
  Operation operation(*this, subgraph, info, values);
  const int depth = depth_;
  const auto place = [&] { return text("layer ", quote(operation_name(file, subgraph, info))); };
  try {
    if (found == nullptr) {
      const std::string name = operator_name(code);
      refusals.add(name.find(' ') == std::string::npos ? "the operator " + name : name, place());
    } else {
      found->translate(operation);
      for (const std::int64_t output : file.ints(info.outputs())) {
        require(values[output] != no_value, "it has too many outputs");
      }
      return;
    }
  } catch (const Error& error) {
    depth_ = depth;
    if (error.fault() == Fault::unsupported) {
      refusals.add(text(operator_name(code), " with ", error.what()), place());
    } else if (refusals.empty() || error.fault() == Fault::limit) {
      // Any other error may only be the result of an earlier refusal.
      fail(error.fault(), operator_name(code), ": ", error.what());
    }
  }
  for (const std::int64_t output : file.ints(info.outputs())) {
    values[output] = graph.add_value(DType::float32);
  }
}

ValueId Translation::declare(const Subgraph& subgraph, const TensorInfo& tensor) {
  const DType dtype = ModelFile::dtype(tensor);
  const std::string name = file.string(tensor.name());
  try {
    const bool plain = bits_of(dtype) > 16;
    return graph.add_value(dtype, plain ? QuantParams{} : file.quantization(subgraph, tensor),
                           name);
  } catch (const Error& error) {
    if (error.fault() == Fault::unsupported) throw;
    fail(error.fault(), "tensor ", quote(name), ": ", error.what());
  }
}

ValueId Translation::declare_leniently(const Subgraph& subgraph, const TensorInfo& tensor) {
  try {
    return declare(subgraph, tensor);
  } catch (const Error& error) {
    if (error.fault() != Fault::unsupported) throw;
    refusals.add(error.what(), text("input ", quote(file.string(tensor.name()))));
    return graph.add_value(DType::float32);
  }
}

ValueId Translation::read_stored(const Subgraph& subgraph, const TensorInfo& tensor) {
  if (const auto found = constants_.find(&tensor); found != constants_.end()) return found->second;
  if (const auto found = variable_tensors_.find(&tensor); found != variable_tensors_.end()) {
    return graph.states[found->second].next;
  }
  const ValueId id = declare(subgraph, tensor);
  Value& value = graph[id];
  graph.set_shape(id, file.shape(tensor));
  if (tensor.is_variable()) {
    const std::size_t state = variable_tensors_[&tensor] =
        add_zero_state(value, value.name, &tensor);
    return graph.states[state].next;
  }
  value.constant = within([&] { return file.contents(tensor); }, "tensor ", Quoted{value.name});
  if (!value.constant) {
    fail(Fault::bad_file, "tensor ", quote(value.name), " is read before anything writes it");
  }
  return constants_[&tensor] = id;
}

void Translation::write_stored(const TensorInfo& tensor, ValueId value) {
  const auto found = variable_tensors_.find(&tensor);
  if (found != variable_tensors_.end()) graph.states[found->second].next = value;
}

std::size_t Translation::add_zero_state(const TensorType& type, std::string name,
                                        const VariableKey& key) {
  file.spend(type.count() / 8);
  const Tensor zeros(type.dtype, type.shape);
  graph.add_state(
      type.quant ? quantize(Tensor(DType::float32, type.shape), type.dtype, type.quant) : zeros,
      std::move(name));
  auto& numbers = shared_.variable_numbers;
  graph.states.back().variable =
      numbers.try_emplace(key, static_cast<std::int32_t>(numbers.size())).first->second;
  return graph.states.size() - 1;
}

void Translation::expect_data(const ValueIds& values) const {
  for (const ValueId id : values) {
    if (handles.contains(id)) fail(Fault::unsupported, "tensors of type RESOURCE");
    if (complexes.contains(id)) fail(Fault::unsupported, "tensors of type COMPLEX64");
  }
}

std::optional<Tensor> Translation::constant_of(ValueId id) {
  for (; !graph[id].constant && folded_nodes_ < graph.nodes.size(); ++folded_nodes_) {
    Node& node = graph.nodes[folded_nodes_];
    try {
      within([&] { fold_if_constant(graph, node, shared_.folding); }, node);
    } catch (const Error& error) {
      // What is wrong in a branch matters only if it is taken.
      if (folded_nodes_ < first_body_node || error.fault() == Fault::limit) throw;
    }
  }
  return graph[id].constant;
}

}  // namespace kvant::core::tflite
