#include "serialization/tflite/operation.h"

#include "layers/quant/convert.h"

namespace kvant::core::tflite {

std::string operation_name(ModelFile& file, const Subgraph& subgraph, const OperatorInfo& info) {
  if (size_of(info.outputs()) == 0) return {};
  return file.string(entry(subgraph.tensors(), info.outputs()->Get(0), "tensor").name());
}

Operation::Operation(Translation& owner, const Subgraph& subgraph,
                     const OperatorInfo& operator_info, ValueIds& values)
    : GraphBuilder(owner.graph, operation_name(owner.file, subgraph, operator_info)),
      translation(owner),
      info(operator_info),
      subgraph_(subgraph),
      values_(values),
      inputs_(owner.file.ints(info.inputs())),
      outputs_(owner.file.ints(info.outputs())) {
  for (const std::int64_t output : outputs_) tensor(output);
}

Bytes Operation::custom_options() const {
  return translation.file.stored(info.custom_options(), info.custom_options_offset(),
                                 info.custom_options_size());
}

const TensorInfo& Operation::tensor(std::int64_t index) const {
  return entry(subgraph_.tensors(), index, "tensor");
}

const TensorInfo& Operation::input_info(std::size_t index) const {
  if (!has_input(index)) fail(Fault::bad_file, "input ", index, " is missing");
  return tensor(inputs_[index]);
}

const TensorInfo& Operation::output_info(std::size_t index) const {
  if (index >= outputs_.size()) fail(Fault::bad_file, "output ", index, " is missing");
  return tensor(outputs_[index]);
}

TensorType Operation::declared(const TensorInfo& tensor) const {
  ModelFile& file = translation.file;
  return {ModelFile::dtype(tensor), file.shape(tensor), file.quantization(subgraph_, tensor)};
}

ValueId Operation::input(std::size_t index) {
  const TensorInfo& stored = input_info(index);
  const ValueId id = values_[inputs_[index]];
  return id != no_value ? id : translation.read_stored(subgraph_, stored);
}

ValueIds Operation::inputs() {
  ValueIds ids;
  for (std::size_t i = 0; i < inputs_.size(); ++i) ids.push_back(input(i));
  return ids;
}

QuantizedTensor Operation::constant_input(std::size_t index, std::string_view what) {
  const ValueId id = input(index);
  if (!translation.constant_of(id)) fail(Fault::unsupported, what, " computed while running");
  translation.file.spend(graph[id].bytes() / 4);
  return graph.constant(id);
}

ValueId Operation::reinterpreted(ValueId id, const TensorType& encoding) {
  const Value& value = graph[id];
  if (value.same_encoding(encoding)) return id;
  if (!value.constant || value.dtype != encoding.dtype) return add(Reinterpret{}, {id}, encoding);
  return graph.add_constant({*value.constant, encoding.quant},
                            translation.file.copy_of(value.name));
}

void Operation::finish(const Layer& layer, const ValueIds& inputs) {
  ValueIds results;
  output_info(0);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    results.push_back(translation.declare(subgraph_, output_info(i)));
    set_output(i, results.back());
  }
  add_node(layer, inputs, results);
}

void Operation::finish_moving(const Layer& layer, ValueIds inputs) {
  require(!inputs.empty() && !outputs_.empty(), "it has no inputs or no outputs");
  if (translation.complexes.contains(inputs[0]) && outputs_.size() == 1) {
    ComplexParts parts = translation.complexes[inputs[0]];
    for (ValueId* part : {&parts.real, &parts.imaginary}) {
      inputs[0] = *part;
      *part = add(layer, inputs);
    }
    return finish_complex(0, parts);
  }
  const std::vector<Encoding> encodings(outputs_.size(), graph[inputs[0]]);
  const ValueIds results = add_many(layer, inputs, encodings);
  for (std::size_t i = 0; i < results.size(); ++i) finish_with(i, results[i]);
}

void Operation::finish_with(std::size_t index, ValueId id) {
  const TensorInfo& output = output_info(index);
  const bool is_handle = output.type() == ElementType::RESOURCE;
  set_output(index,
             is_handle ? id : reinterpreted(id, graph[translation.declare(subgraph_, output)]));
}

void Operation::finish_complex(std::size_t index, const ComplexParts& parts) {
  const ValueId id = graph.add_value(DType::float32);
  translation.complexes[id] = parts;
  set_output(index, id);
}

void Operation::set_output(std::size_t index, ValueId id) {
  const TensorInfo& output = output_info(index);
  if (values_[outputs_[index]] != no_value) {
    fail(Fault::bad_file, "tensor ", quote(translation.file.string(output.name())),
         " is written twice");
  }
  values_[outputs_[index]] = id;
}

Clamp clamp_of(Activation activation) {
  if (activation == Activation::NONE) return {};
  if (activation == Activation::RELU) return {0, infinity};
  if (activation == Activation::RELU_N1_TO_1) return {-1, 1};
  if (activation == Activation::RELU6) return {0, 6};
  const std::string_view name = EnumNameActivation(activation);
  fail(Fault::unsupported, "the fused activation ",
       name.empty() ? text(static_cast<int>(activation)) : text(name));
}

}  // namespace kvant::core::tflite
