#include "test/serialization/onnx/onnx_writer.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

using protozero::pbf_writer;

int onnx_number(DType dtype) {
  constexpr int by_dtype[] = {1, 10, 3, 2, 5, 4, 6, 7, 22, 21, 9, 11, 16, 12, 13};
  return by_dtype[static_cast<int>(dtype)];
}

void add_entries(pbf_writer& message, int field, const OnnxWriter::Entries& entries) {
  for (const auto& [key, value] : entries) {
    pbf_writer entry(message, field);
    entry.add_string(1, key);
    entry.add_string(2, value);
  }
}

void add_attribute(pbf_writer& node, const std::string& name,
                   const OnnxWriter::AttributeValue& value) {
  constexpr int types[] = {2, 1, 3, 7, 5, 1, 6, 8, 4};
  pbf_writer attribute(node, 5);
  attribute.add_string(1, name);
  if (const auto* number = std::get_if<int>(&value)) attribute.add_int64(3, *number);
  if (const auto* real = std::get_if<float>(&value)) attribute.add_float(2, *real);
  if (const auto* word = std::get_if<std::string>(&value)) attribute.add_string(4, *word);
  if (const auto* list = std::get_if<Ints>(&value)) {
    for (const std::int64_t number : *list) attribute.add_int64(8, number);
  }
  if (const auto* branch = std::get_if<OnnxWriter::Branch>(&value)) {
    attribute.add_message(6, branch->message);
  }
  if (const auto* reference = std::get_if<OnnxWriter::Reference>(&value))
    attribute.add_string(21, reference->name);
  if (const auto* reals = std::get_if<std::vector<float>>(&value))
    attribute.add_packed_float(7, reals->begin(), reals->end());
  if (const auto* words = std::get_if<OnnxWriter::Names>(&value)) {
    for (const std::string& word : *words) attribute.add_string(9, word);
  }
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    pbf_writer message(attribute, 5);
    message.add_packed_int64(1, tensor->shape().dims().begin(), tensor->shape().dims().end());
    message.add_int32(2, onnx_number(tensor->dtype()));
    message.add_bytes(9, tensor->data<char>(), tensor->bytes().size());
  }
  attribute.add_int32(20, types[value.index()]);
}

void add_port(std::string& graph, int field, const std::string& name, std::optional<DType> dtype,
              const Ints& dims) {
  pbf_writer message(graph);
  pbf_writer port(message, field);
  port.add_string(1, name);
  if (!dtype) return;
  std::string shape;
  for (const std::int64_t size : dims) {
    pbf_writer axes(shape);
    pbf_writer axis(axes, 1);
    size < 0 ? axis.add_string(2, "n") : axis.add_int64(1, size);
  }
  pbf_writer type(port, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, onnx_number(*dtype));
  tensor.add_message(2, shape);
}

}  // namespace

std::string OnnxWriter::input(const std::string& name, DType dtype, const Ints& dims) {
  add_port(graph_, 11, name, dtype, dims);
  return name;
}

std::string OnnxWriter::untyped_input(const std::string& name) {
  add_port(graph_, 11, name, {}, {});
  return name;
}

void OnnxWriter::output(const std::string& name, std::optional<DType> dtype, const Ints& dims) {
  add_port(graph_, 12, name, dtype, dims);
}

std::string OnnxWriter::add_tensor(int type, const Shape& shape, const std::string& data_fields) {
  std::string name = next_name();
  std::string message = data_fields;
  pbf_writer tensor(message);
  tensor.add_packed_int64(1, shape.dims().begin(), shape.dims().end());
  tensor.add_int32(2, type);
  tensor.add_string(8, name);
  pbf_writer(graph_).add_message(5, message);
  return name;
}

std::string OnnxWriter::constant(const Tensor& tensor) {
  std::string fields;
  pbf_writer(fields).add_bytes(9, tensor.data<char>(), tensor.bytes().size());
  return add_tensor(onnx_number(tensor.dtype()), tensor.shape(), fields);
}

std::string OnnxWriter::raw_constant(int type, const Shape& shape,
                                     const std::vector<std::uint8_t>& bytes) {
  std::string fields;
  pbf_writer(fields).add_bytes(9, std::string(bytes.begin(), bytes.end()));
  return add_tensor(type, shape, fields);
}

std::string OnnxWriter::listed_constant(const Tensor& tensor) {
  std::string fields;
  pbf_writer writer(fields);
  if (tensor.dtype() == DType::float32) {
    for (const float value : tensor.to_floats()) writer.add_float(4, value);
  } else {
    const Ints values = tensor.to_ints();
    writer.add_packed_int64(tensor.dtype() == DType::int64 ? 7 : 5, values.begin(), values.end());
  }
  return add_tensor(onnx_number(tensor.dtype()), tensor.shape(), fields);
}

std::string OnnxWriter::external_constant(const Shape& shape, const Entries& entries) {
  std::string fields;
  pbf_writer writer(fields);
  add_entries(writer, 13, entries);
  writer.add_int32(14, 1);
  return add_tensor(onnx_number(DType::float32), shape, fields);
}

std::string OnnxWriter::float64_scalar(double value) {
  std::string fields;
  pbf_writer(fields).add_double(10, value);
  return add_tensor(11, {}, fields);
}

std::string OnnxWriter::list(const Ints& values) {
  return constant(Tensor::of_ints(DType::int64, {std::ssize(values)}, values));
}

std::string OnnxWriter::code(DType dtype, std::int64_t value) {
  return constant(Tensor::of_ints(dtype, {}, {value}));
}

std::string OnnxWriter::node(const std::string& op, const Names& inputs,
                             const Attributes& attributes) {
  return node(op, inputs, attributes, {next_name()})[0];
}

OnnxWriter::Names OnnxWriter::node(const std::string& op, const Names& inputs,
                                   const Attributes& attributes, const Names& outputs) {
  pbf_writer graph(graph_);
  pbf_writer message(graph, 1);
  for (const std::string& name : inputs) message.add_string(1, name);
  for (const std::string& name : outputs) message.add_string(2, name);
  const std::size_t dot = op.rfind('.');
  message.add_string(4, op.substr(dot + 1));
  if (dot != std::string::npos) message.add_string(7, op.substr(0, dot));
  for (const auto& [name, value] : attributes) add_attribute(message, name, value);
  return outputs;
}

void OnnxWriter::import_opset(const std::string& domain, int version) {
  pbf_writer model(opsets_);
  pbf_writer opset(model, 8);
  opset.add_string(1, domain);
  opset.add_int64(2, version);
}

void OnnxWriter::function(const std::string& name, const Names& inputs, const Names& outputs,
                          const OnnxWriter& body) {
  pbf_writer model(functions_);
  pbf_writer message(model, 25);
  message.add_string(1, name);
  for (const std::string& input : inputs) message.add_string(4, input);
  for (const std::string& output : outputs) message.add_string(5, output);
  for (protozero::pbf_reader nodes(body.graph_); nodes.next(1);)
    message.add_message(7, nodes.get_view());
  message.add_string(10, "local");
}

Bytes OnnxWriter::file(int opset, const Entries& metadata) const {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 8);
  model.add_message(7, graph_);
  add_entries(model, 14, metadata);
  bytes += opsets_ + functions_;
  pbf_writer(model, 8).add_int64(2, opset);
  keep_seed("onnx", bytes);
  return Bytes::copy_of(bytes.data(), bytes.size());
}

}  // namespace kvant::core::testing
