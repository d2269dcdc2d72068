#include "serialization/tflite/tflite_importer.h"

#include <algorithm>

#include "base/memory_budget.h"
#include "graph/declared_dims.h"
#include "graph/subgraph.h"
#include "serialization/tflite/appended_files.h"
#include "serialization/tflite/translation.h"

namespace kvant::core {
namespace tflite {
namespace {

using NamedTensors = flatbuffers::Vector<flatbuffers::Offset<NamedTensor>>;

struct Signature {
  std::string name;
  const SignatureInfo* info = nullptr;  // null for a first subgraph that has none
};

// The first is that of the first subgraph. Of those with one name only the first can be called.
std::vector<Signature> list_signatures(ModelFile& file) {
  const auto* stored = file.root().signatures();
  check_entry_count(size_of(stored));
  std::vector<Signature> list(1);
  for (std::size_t i = 0; i < size_of(stored) && list[0].info == nullptr; ++i) {
    const SignatureInfo& info = entry(stored, i, "signature");
    if (info.subgraph() == 0) list[0] = {file.string(info.key()), &info};
  }
  for (std::size_t i = 0; i < size_of(stored); ++i) {
    const SignatureInfo& info = entry(stored, i, "signature");
    std::string name = file.string(info.key());
    if (std::ranges::count(list, name, &Signature::name) == 0)
      list.push_back({std::move(name), &info});
  }
  check_entry_count(list.size());
  return list;
}

// Everything about each port but its value.
std::vector<Port> describe_ports(ModelFile& file, const Subgraph& subgraph, const Ints& tensors,
                                 const NamedTensors* named) {
  std::map<std::int64_t, std::string> names;
  for (std::size_t i = 0; i < size_of(named); ++i) {
    const NamedTensor& pair = entry(named, i, "name");
    names.emplace(pair.tensor(), file.string(pair.name()));
  }
  std::vector<Port> ports;
  for (const std::int64_t index : tensors) {
    const TensorInfo& tensor = entry(subgraph.tensors(), index, "tensor");
    Port& port = ports.emplace_back(Port{.name = file.string(tensor.name())});
    port.file_index = static_cast<std::int32_t>(index);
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

// CALL_ONCE names every variable of the file, and each state costs a copy in each run.
void drop_unused_states(Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != no_value) is_read[id] = true;
    }
  }
  for (const Port& port : graph.outputs) is_read[port.value] = true;
  for (const State& state : graph.states) {
    if (state.next != state.current) is_read[state.next] = true;
  }
  std::erase_if(graph.states, [&](const State& state) {
    return state.next == state.current && !is_read[state.current];
  });
}

void declare_inputs(std::vector<Port>& ports, const LoadOptions& options) {
  options.check_input_count(ports.size());
  for (std::size_t i = 0; i < options.input_dims.size(); ++i) {
    Port& port = ports[i];
    const Ints usual = usual_dims(port);
    port.dims = options.input_dims[i];
    port.usual_dims = port.is_dynamic() && usual.size() == port.dims.size() ? usual : Ints();
  }
}

void add_inner_outputs(Translation& translation, const Subgraph& main, const ValueIds& values) {
  Graph& graph = translation.graph;
  std::vector<bool> is_port(values.size());
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) is_port[port.file_index] = true;
  }
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const ValueId id = values[i];
    const TensorInfo& tensor = entry(main.tensors(), i, "tensor");
    if (id == no_value || is_port[i] || translation.handles.contains(id) ||
        translation.complexes.contains(id) || translation.file.buffer(tensor.buffer()).size() > 0)
      continue;
    Port& port =
        graph.outputs.emplace_back(describe_ports(translation.file, main, {i}, nullptr)[0]);
    port.value = id;
    port.is_inner = true;
  }
}

Graph translate_signature(Translation& translation, const SignatureInfo* signature,
                          const LoadOptions& options) {
  ModelFile& file = translation.file;
  const std::int64_t index = signature != nullptr ? signature->subgraph() : 0;
  const Subgraph& main = file.subgraph(index);
  const Ints inputs = file.ints(main.inputs());
  Graph& graph = translation.graph;
  graph.inputs =
      describe_ports(file, main, inputs, signature != nullptr ? signature->inputs() : nullptr);
  graph.outputs = describe_ports(file, main, file.ints(main.outputs()),
                                 signature != nullptr ? signature->outputs() : nullptr);
  declare_inputs(graph.inputs, options);
  ValueIds values;
  for (Port& port : graph.inputs) {
    port.value =
        translation.declare_leniently(main, entry(main.tensors(), inputs[values.size()], "tensor"));
    if (!port.is_dynamic()) graph.set_shape(port.value, port.dims);
    values.push_back(port.value);
  }
  ValueIds all;
  values = translation.call(index, values, &all);
  translation.refusals.fail_if_any();
  within([&] { translation.expect_data(values); }, "its outputs are not supported");
  for (std::size_t i = 0; i < values.size(); ++i) graph.outputs[i].value = values[i];
  if (options.keeps_inner_tensors) add_inner_outputs(translation, main, all);
  drop_unused_states(graph);
  return std::move(graph);
}

// A variable starts the same in every entry, whichever of them has the CALL_ONCE that sets it.
void share_first_values(EntryGraphs& entries, std::map<std::int32_t, Tensor> first_values) {
  for (EntryGraph& one : entries) {
    for (State& state : one.graph.states) {
      const Tensor& first = first_values.try_emplace(state.variable, state.initial).first->second;
      if (first.dtype() == state.initial.dtype() && first.shape() == state.initial.shape())
        state.initial = first;
    }
  }
}

EntryGraphs translate_model(ModelFile& file, const LoadOptions& options) {
  const std::vector<Signature> signatures = list_signatures(file);
  SharedParts shared{FoldingAllowance(static_cast<std::int64_t>(file.bytes().size()))};
  EntryGraphs entries;
  std::map<std::int32_t, Tensor> first_values;
  std::vector<std::shared_ptr<void>> charges;
  for (const Signature& signature : signatures) {
    EntryGraph& made = entries.emplace_back();
    made.name = signature.name;
    Translation translation(file, shared);
    try {
      Graph graph = translate_signature(translation, signature.info,
                                        entries.size() == 1 ? options : LoadOptions());
      charges.push_back(charge_budget(layer_count(graph) * layer_bytes_in_model));
      made.graph = std::move(graph);
    } catch (const Error& error) {
      const bool can_wait = error.fault() == Fault::unsupported && signatures.size() > 1;
      if (entries.size() == 1 && !can_wait) throw;
      made.refusal = error;
    }
    first_values.merge(translation.first_values);
    if (entries.size() == 1) read_metadata(file, made.graph);
  }
  share_first_values(entries, std::move(first_values));
  const auto is_resource = [](const auto& item) {
    return std::holds_alternative<std::string>(item.first);
  };
  if (!shared.variable_numbers.empty() && std::ranges::all_of(shared.variable_numbers, is_resource))
    entries[0].graph.properties["state"] = "resource variables";
  return entries;
}

std::optional<TfliteTensor> read_tensor(ModelFile& file, const Subgraph& subgraph,
                                        std::int64_t index) {
  const TensorInfo& tensor = entry(subgraph.tensors(), index, "tensor");
  try {
    TfliteTensor read{describe_ports(file, subgraph, {index}, nullptr)[0], ModelFile::dtype(tensor),
                      file.quantization(subgraph, tensor), file.contents(tensor)};
    if (read.constant) read.quant.check(read.dtype, read.constant->shape());
    return read;
  } catch (const Error& error) {
    if (error.fault() == Fault::unsupported) return std::nullopt;
    fail(error.fault(), "tensor ", index, ": ", error.what());
  }
}

ModelFile open_model(const Bytes& file) {
  if (!looks_like_tflite(file)) {
    fail(Fault::bad_file, "it is not a TFLite model; expected the mark TFL3 at byte 4");
  }
  return ModelFile(file);
}

}  // namespace
}  // namespace tflite

bool looks_like_tflite(const Bytes& file) {
  return file.size() >= 8 && tflite::RootBufferHasIdentifier(file.data());
}

EntryGraphs import_tflite(const Bytes& file, const LoadOptions& options) {
  tflite::ModelFile model = tflite::open_model(file);
  return tflite::translate_model(model, options);
}

std::vector<std::optional<TfliteTensor>> list_tflite_tensors(const Bytes& file,
                                                             std::size_t subgraph) {
  tflite::ModelFile model = tflite::open_model(file);
  const std::size_t count = tflite::size_of(model.root().subgraphs());
  require(subgraph < count, "there is no subgraph ", subgraph, "; the model has ", count);
  const tflite::Subgraph& chosen = model.subgraph(static_cast<std::int64_t>(subgraph));
  std::vector<std::optional<TfliteTensor>> list(tflite::size_of(chosen.tensors()));
  for (std::int64_t i = 0; i < std::ssize(list); ++i)
    list[i] = tflite::read_tensor(model, chosen, i);
  return list;
}

}  // namespace kvant::core
