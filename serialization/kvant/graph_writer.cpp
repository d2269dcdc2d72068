#include <algorithm>
#include <set>

#include "layers/layer_list.h"
#include "serialization/kvant/checksum.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "serialization/kvant/safetensors.h"
#include "serialization/kvant/stored_text.h"

namespace kvant::core {
namespace {

Json floats_as_json(const std::vector<float>& values) {
  std::vector<std::string> stored(values.size());
  std::transform(values.begin(), values.end(), stored.begin(), stored_float);
  return Json::list(stored);
}

// Leaves out defaults, so that a file needs a newer reader only if it uses a newer attribute.
class FieldWriter final : public Fields {
 public:
  static Json changed_attributes(const Layer& layer) {
    const std::optional<Layer> plain = layer_named(layer.name());
    if (!plain) fail(Fault::unsupported, "files cannot hold it");
    FieldWriter writer;
    plain->visit(writer);
    writer.unseen_ = Json::object();
    layer.visit(writer);
    return writer.unseen_;
  }

  void operator()(std::string_view name, bool& value) override { add(name, value); }
  void operator()(std::string_view name, std::int64_t& value) override { add(name, value); }
  void operator()(std::string_view name, float& value) override { add(name, stored_float(value)); }
  void operator()(std::string_view name, Ints& values) override { add(name, Json::list(values)); }
  void operator()(std::string_view name, std::vector<float>& values) override {
    add(name, floats_as_json(values));
  }
  void operator()(std::string_view name, std::string& value) override {
    add(name, stored_bytes(value));
  }
  void word(std::string_view name, int& index, Words words) override {
    require(index >= 0 && index < std::ssize(words), "its ", name, " has no name in files");
    add(name, words.begin()[index]);
  }

 private:
  void add(std::string_view name, const Json& value) {
    if (seen_.insert(text(name, "=", value.text())).second) unseen_.add(name, value);
  }

  std::set<std::string> seen_;
  Json unseen_ = Json::object();
};

// Gives each distinct constant a name that collides with no other entry.
class ConstantStore {
 public:
  std::string add(const QuantizedTensor& tensor, const std::string& wanted) {
    const std::string key = content_key(tensor);
    if (const auto twin = names_by_content_.find(key);
        twin != names_by_content_.end() && tensors_.at(twin->second) == tensor) {
      return twin->second;
    }
    const std::string stem = wanted.empty() ? "constant" : wanted;
    std::string name = stem;
    while (!reserve(entry_names(name, tensor))) name = text(stem, "#", ++renamed_);
    tensors_.emplace(name, tensor);
    return names_by_content_[key] = name;
  }

  const NamedTensors& tensors() const { return tensors_; }

 private:
  static std::string content_key(const QuantizedTensor& tensor) {
    return text(tensor.type(), checksum({tensor.codes().bytes().span(),
                                         std::as_bytes(std::span(tensor.params().scales()))}));
  }

  bool reserve(const std::vector<std::string>& names) {
    if (std::any_of(names.begin(), names.end(),
                    [&](const std::string& name) { return taken_.contains(name); })) {
      return false;
    }
    taken_.insert(names.begin(), names.end());
    return true;
  }

  NamedTensors tensors_;
  std::map<std::string, std::string> names_by_content_;
  std::set<std::string> taken_ = {std::string(safetensors_metadata_key)};
  std::int64_t renamed_ = 0;
};

Json value_as_json(const Value& value, ConstantStore& constants) {
  Json object = Json::object();
  // A constant has its tensor's name by default, and others have none.
  const std::string stored =
      value.constant ? constants.add({*value.constant, value.quant}, value.name) : "";
  if (value.name != stored) object.add("name", stored_bytes(value.name));
  if (value.constant) {
    object.add("constant", stored_bytes(stored));
    return object;
  }
  object.add("dtype", to_text(value.dtype));
  describe_scheme(value.quant, object);
  if (value.quant) {
    object.add("scales", floats_as_json(value.quant.scales()));
    object.add("zero_points", Json::list(value.quant.zero_points()));
  }
  return object;
}

Json node_as_json(const Node& node) {
  Json object = Json::object({{"layer", node.layer.name()},
                              {"inputs", Json::list(node.inputs)},
                              {"outputs", Json::list(node.outputs)}});
  if (!node.name.empty()) object.add("name", stored_bytes(node.name));
  const Json attributes = within([&] { return FieldWriter::changed_attributes(node.layer); }, node);
  if (!attributes.is_empty()) object.add("attributes", attributes);
  return object;
}

Json names_as_stored(std::vector<std::string> names) {
  std::transform(names.begin(), names.end(), names.begin(), stored_bytes);
  return Json::list(names);
}

Json ports_as_stored(const std::vector<Port>& ports) {
  Json::List list;
  for (const Port& port : ports) {
    Json object = Json::object({{"name", stored_bytes(port.name)},
                                {"value", port.value},
                                {"dims", Json::list(port.dims)}});
    if (!port.usual_dims.empty()) object.add("usual_dims", Json::list(port.usual_dims));
    if (!port.dim_names.empty()) object.add("dim_names", names_as_stored(port.dim_names));
    if (!port.aliases.empty()) object.add("aliases", names_as_stored(port.aliases));
    list.push_back(object);
  }
  return Json::list(list);
}

std::string body_name(std::size_t index) { return text("body ", index); }

// Adds its nodes' bodies to `bodies`, and names them by their places there.
Json graph_as_json(const Graph& graph, ConstantStore& constants,
                   std::vector<const Graph*>& bodies) {
  Json::List values;
  for (const Value& value : graph.values) values.push_back(value_as_json(value, constants));
  Json::List nodes;
  for (const Node& node : graph.nodes) {
    nodes.push_back(node_as_json(node));
    std::vector<std::string> names;
    for (const auto& body : node.bodies) {
      names.push_back(body ? body_name(bodies.size()) : "");
      if (body) bodies.push_back(body.get());
    }
    if (!names.empty()) nodes.back().add("bodies", Json::list(names));
  }
  Json::List states;
  for (const State& state : graph.states) {
    const std::string initial = constants.add(state.initial, graph[state.current].name);
    states.push_back(Json::object(
        {{"current", state.current}, {"next", state.next}, {"initial", stored_bytes(initial)}}));
    if (state.variable >= 0) states.back().add("variable", state.variable);
  }
  return Json::object({{"inputs", ports_as_stored(graph.inputs)},
                       {"outputs", ports_as_stored(graph.outputs)},
                       {"states", Json::list(states)},
                       {"values", Json::list(values)},
                       {"nodes", Json::list(nodes)}});
}

}  // namespace

std::int64_t save_model(const std::string& path, const EntryGraphs& entries) {
  ConstantStore constants;
  std::vector<const Graph*> bodies;
  Json graphs = Json::object();
  Json::List list;
  for (const EntryGraph& entry : entries) {
    const std::string graph_name = list.empty() ? "main" : text("entry ", list.size());
    Json& object = list.emplace_back(Json::object());
    if (!entry.name.empty()) object.add("name", stored_bytes(entry.name));
    if (entry.refusal) {
      object.add("refusal", stored_bytes(entry.refusal->what()));
      continue;
    }
    object.add("graph", graph_name);
    graphs.add(graph_name, graph_as_json(entry.graph, constants, bodies));
  }
  for (std::size_t i = 0; i < bodies.size(); ++i)
    graphs.add(body_name(i), graph_as_json(*bodies[i], constants, bodies));
  TensorFile file;
  file.tensors = constants.tensors();
  file.metadata = entries[0].graph.metadata;
  file.graphs = graphs.text();
  file.entries = Json::list(list).text();
  return save_tensor_file(path, file);
}

std::int64_t save_model(const std::string& path, const Graph& graph) {
  return save_model(path, only_entry(graph));
}

}  // namespace kvant::core
