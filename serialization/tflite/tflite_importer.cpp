#include "serialization/tflite/tflite_importer.h"

#include "serialization/tflite/appended_files.h"
#include "serialization/tflite/translation.h"

namespace kvant::core {
namespace tflite {
namespace {

using NamedTensors = flatbuffers::Vector<flatbuffers::Offset<NamedTensor>>;

const SignatureInfo* main_signature(const Root& root) {
  for (std::size_t i = 0; i < size_of(root.signatures()); ++i) {
    const SignatureInfo& signature = entry(root.signatures(), i, "signature");
    if (signature.subgraph() == 0) return &signature;
  }
  return nullptr;
}

// Everything about each port but its value.
std::vector<Port> describe_ports(ModelFile& file, const Ints& tensors, const NamedTensors* named) {
  std::map<std::int64_t, std::string> names;
  for (std::size_t i = 0; i < size_of(named); ++i) {
    const NamedTensor& pair = entry(named, i, "name");
    names.emplace(pair.tensor(), file.string(pair.name()));
  }
  std::vector<Port> ports;
  for (const std::int64_t index : tensors) {
    const TensorInfo& tensor = entry(file.subgraph(0).tensors(), index, "tensor");
    Port& port = ports.emplace_back(Port{.name = file.string(tensor.name())});
    if (const std::string& name = names[index]; !name.empty() && name != port.name) {
      if (!port.name.empty()) port.aliases.push_back(port.name);
      port.name = file.copy_of(name);
    }
    const Ints usual = file.shape(tensor).dims();
    const Ints loose = file.ints(tensor.shape_signature());
    port.dims = usual;
    for (std::size_t axis = 0; axis < usual.size() && loose.size() == usual.size(); ++axis) {
      if (loose[axis] < 0) port.dims[axis] = dynamic_size;
    }
    if (port.is_dynamic()) port.usual_dims = usual;
  }
  return ports;
}

void read_metadata(ModelFile& file, Graph& graph) {
  for (std::size_t i = 0; i < size_of(file.root().metadata()); ++i) {
    const Metadata& item = entry(file.root().metadata(), i, "metadata");
    const Bytes bytes = file.buffer(item.buffer());
    graph.metadata[file.string(item.name())] = file.copy_of({bytes.as<char>(), bytes.size()});
  }
  graph.metadata.merge(read_appended_files(file.bytes()));
}

Graph translate_model(ModelFile& file) {
  const Subgraph& main = file.subgraph(0);
  const SignatureInfo* signature = main_signature(file.root());
  const Ints inputs = file.ints(main.inputs());
  Translation translation(file);
  Graph& graph = translation.graph;
  graph.inputs = describe_ports(file, inputs, signature != nullptr ? signature->inputs() : nullptr);
  graph.outputs = describe_ports(file, file.ints(main.outputs()),
                                 signature != nullptr ? signature->outputs() : nullptr);
  ValueIds values;
  for (Port& port : graph.inputs) {
    port.value =
        translation.declare_leniently(main, entry(main.tensors(), inputs[values.size()], "tensor"));
    if (!port.is_dynamic()) graph.set_shape(port.value, port.dims);
    values.push_back(port.value);
  }
  values = translation.call(0, values);
  translation.refusals.fail_if_any();
  within([&] { translation.expect_data(values); }, "its outputs are not supported");
  for (std::size_t i = 0; i < values.size(); ++i) graph.outputs[i].value = values[i];
  read_metadata(file, graph);
  return std::move(graph);
}

}  // namespace
}  // namespace tflite

bool looks_like_tflite(const Bytes& file) {
  return file.size() >= 8 && tflite::RootBufferHasIdentifier(file.data());
}

Graph import_tflite(const Bytes& file) {
  if (!looks_like_tflite(file)) {
    fail(Fault::bad_file, "it is not a TFLite model; expected the mark TFL3 at byte 4");
  }
  tflite::ModelFile model(file);
  return tflite::translate_model(model);
}

}  // namespace kvant::core
