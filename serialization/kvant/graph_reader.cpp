#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/memory_budget.h"
#include "graph/subgraph.h"
#include "graph/use_def.h"
#include "layers/layer_list.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "serialization/kvant/stored_text.h"
#include "serialization/kvant/version_1.h"

namespace kvant::core {
namespace {

std::vector<float> floats_in_json(const JsonTree& list) {
  std::vector<float> values;
  values.reserve(list.list().size());
  for (const JsonTree& item : list.list()) values.push_back(restored_float(item.string()));
  return values;
}

std::string stored_name_of(const JsonTree& object) {
  const JsonTree* name = object.find("name");
  return name != nullptr ? restored_bytes(name->string()) : std::string();
}

class FieldReader final : public Fields {
 public:
  static Layer fill(const Layer& plain, const JsonTree& attributes) {
    FieldReader reader(attributes);
    Layer layer = plain.visit(reader);
    for (const JsonTree::Member& member : attributes.members()) {
      if (reader.used_.contains(&member.value)) continue;
      fail(Fault::unsupported, "the attribute ", quote(member.key),
           " is unknown; a newer Kvant may have written it");
    }
    return layer;
  }

  void operator()(std::string_view name, bool& value) override {
    read(name, [&](const JsonTree& json) { value = json.truth(); });
  }
  void operator()(std::string_view name, std::int64_t& value) override {
    read(name, [&](const JsonTree& json) { value = json.integer(); });
  }
  void operator()(std::string_view name, float& value) override {
    read(name, [&](const JsonTree& json) { value = restored_float(json.string()); });
  }
  void operator()(std::string_view name, Ints& values) override {
    read(name, [&](const JsonTree& json) { values = json.integers(); });
  }
  void operator()(std::string_view name, std::vector<float>& values) override {
    read(name, [&](const JsonTree& json) { values = floats_in_json(json); });
  }
  void operator()(std::string_view name, std::string& value) override {
    read(name, [&](const JsonTree& json) { value = restored_bytes(json.string()); });
  }
  void word(std::string_view name, int& index, Words words) override {
    read(name, [&](const JsonTree& json) {
      const auto* found = std::find(words.begin(), words.end(), json.string());
      if (found == words.end()) {
        fail(Fault::unsupported, quote(json.string()),
             " is unknown; a newer Kvant may have written it");
      }
      index = static_cast<int>(found - words.begin());
    });
  }

 private:
  explicit FieldReader(const JsonTree& attributes) : attributes_(attributes) {}

  void read(std::string_view name, const std::function<void(const JsonTree&)>& assign) {
    const JsonTree* json = attributes_.find(name);
    if (json == nullptr) return;
    used_.insert(json);
    within([&] { assign(*json); }, "attribute ", name);
  }

  const JsonTree& attributes_;
  std::set<const JsonTree*> used_;
};

struct StoredGraphs {
  const NamedTensors& tensors;
  JsonTree json;
  bool is_version_1 = false;
  std::set<const JsonTree*> used;  // each only once, or a small file could stand for a huge tree
};

// NOLINTBEGIN(misc-no-recursion): `max_nesting` bounds the depth.
class StoredGraphReader {
 public:
  StoredGraphReader(StoredGraphs& file, int depth)
      : file_(file), tensors_(file.tensors), depth_(depth) {}

  Graph read(std::string_view name) {
    if (depth_ > max_nesting) fail(Fault::limit, "bodies nest over ", max_nesting, " deep");
    const JsonTree& json = file_.json.at(name);
    if (!file_.used.insert(&json).second)
      fail(Fault::bad_file, "the graph ", quote(name), " is used twice");
    json.allow_only({"inputs", "outputs", "states", "values", "nodes"});
    each(json, "values", &StoredGraphReader::add_value);
    each(json, "inputs", &StoredGraphReader::add_input);
    each(json, "outputs", &StoredGraphReader::add_output);
    each(json, "states", &StoredGraphReader::add_state);
    each(json, "nodes", &StoredGraphReader::add_node);
    if (file_.is_version_1) version_1_.migrate();
    check_block_constants();
    eliminate_dead_code(graph_);
    return std::move(graph_);
  }

 private:
  void each(const JsonTree& json, std::string_view key,
            void (StoredGraphReader::*add)(const JsonTree&)) {
    const JsonTree::List& items = json.list_at(key);
    for (std::size_t i = 0; i < items.size(); ++i) {
      within([&] { (this->*add)(items[i]); }, key, "[", i, "]");
    }
  }

  // Before any pass could take their bytes for elements.
  void check_block_constants() const {
    const auto refuse = [&](ValueId id) {
      if (id != no_value && is_block(graph_[id].dtype))
        fail(Fault::unsupported, "it cannot take ", graph_[id].dtype, " there");
    };
    for (const Port& port : graph_.inputs) refuse(port.value);
    for (const State& state : graph_.states) refuse(state.current);
    Graph::for_each_result(graph_, refuse);
    for (const Node& node : graph_.nodes) {
      const auto check = [&] {
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
          if (node.layer.traits().block_input != i) refuse(node.inputs[i]);
        }
        for (const ValueId id : node.outputs) refuse(id);
      };
      within(check, node);
    }
  }

  const QuantizedTensor& tensor(const JsonTree& name) const {
    const auto found = tensors_.find(restored_bytes(name.string()));
    if (found == tensors_.end()) {
      fail(Fault::bad_file, "the file has no tensor ", quote(name.string()));
    }
    return found->second;
  }

  ValueId id(const JsonTree& json, ValueId lowest = 0) const {
    return static_cast<ValueId>(json.integer(lowest, std::ssize(graph_.values) - 1));
  }

  ValueIds ids(const JsonTree& object, std::string_view key, ValueId lowest = 0) const {
    ValueIds list;
    for (const JsonTree& item : object.list_at(key)) list.push_back(id(item, lowest));
    return list;
  }

  void add_value(const JsonTree& json) {
    if (const JsonTree* constant = json.find("constant")) {
      json.allow_only({"name", "constant"});
      const JsonTree* name = json.find("name");
      graph_.add_constant(tensor(*constant),
                          restored_bytes((name != nullptr ? name : constant)->string()));
      return;
    }
    json.allow_only({"name", "dtype", "scheme", "axis", "block_size", "scales", "zero_points"});
    QuantParams quant;
    if (json.find("scheme") != nullptr) {
      quant = restored_params(json, floats_in_json(json.at("scales")),
                              json.at("zero_points").integers());
    }
    const DType dtype = restored_dtype(json.at("dtype").string());
    require(!is_block(dtype), "only a constant can be ", dtype);
    // Layers read these before the value has a shape to check them against.
    QuantParams::per_axis(0, quant.scales(), quant.zero_points())
        .check(quant ? dtype : DType::int8, {std::ssize(quant.scales())});
    graph_.add_value(dtype, quant, stored_name_of(json));
  }

  Port port(const JsonTree& json) const {
    json.allow_only({"name", "value", "dims", "dim_names", "usual_dims", "aliases",
                     file_.is_version_1 ? "filled_rows" : "name"});
    Port port{stored_name_of(json), id(json.at("value"))};
    for (const JsonTree& size : json.at("dims").list()) {
      port.dims.push_back(size.integer(dynamic_size, max_elements));
    }
    if (port.dims.size() > max_rank) {
      fail(Fault::limit, "its rank is ", port.dims.size(), "; the limit is ", max_rank);
    }
    for (const JsonTree& name : json.list_at("dim_names")) {
      port.dim_names.push_back(restored_bytes(name.string()));
    }
    require(port.dim_names.empty() || port.dim_names.size() == port.dims.size(), "it names ",
            port.dim_names.size(), " dimensions, and has ", port.dims.size());
    if (const JsonTree* usual = json.find("usual_dims")) port.usual_dims = usual->integers();
    for (const JsonTree& alias : json.list_at("aliases")) {
      port.aliases.push_back(restored_bytes(alias.string()));
    }
    return port;
  }

  void add_input(const JsonTree& json) {
    const Port& input = graph_.inputs.emplace_back(port(json));
    require(json.find("filled_rows") == nullptr, "only an output has filled_rows");
    if (!input.is_dynamic()) graph_.set_shape(input.value, input.dims);
  }

  void add_output(const JsonTree& json) {
    graph_.outputs.push_back(port(json));
    if (const JsonTree* rows = json.find("filled_rows")) version_1_.count_last_output(id(*rows));
  }

  void add_state(const JsonTree& json) {
    json.allow_only({"current", "next", "initial", "variable"});
    State& state = graph_.states.emplace_back(
        State{id(json.at("current")), id(json.at("next")), tensor(json.at("initial")).codes()});
    require(graph_[state.current].dtype == state.initial.dtype(), "it is ",
            graph_[state.current].dtype, " but starts as ", state.initial.dtype());
    graph_.set_shape(state.current, state.initial.shape());
    if (const JsonTree* number = json.find("variable")) {
      state.variable = static_cast<std::int32_t>(number->integer(0, INT32_MAX));
      require(variables_.insert(state.variable).second, "variable ", state.variable,
              " is used twice");
    }
  }

  void add_node(const JsonTree& json) {
    json.allow_only({"layer", "name", "inputs", "outputs", "attributes",
                     file_.is_version_1 ? "guards" : "bodies"});
    const ValueIds inputs = ids(json, "inputs", no_value);
    const ValueIds outputs = ids(json, "outputs");
    if (!file_.is_version_1 || !version_1_.add_node(json, inputs, outputs, stored_name_of(json)))
      graph_.add_node(layer_of(json), inputs, outputs, stored_name_of(json));
    if (file_.is_version_1) version_1_.guard_last_node(ids(json, "guards"));
    for (const JsonTree& name : json.list_at("bodies")) {
      auto& body = graph_.nodes.back().bodies.emplace_back();
      if (name.string().empty()) continue;
      body =
          std::make_shared<const Graph>(StoredGraphReader(file_, depth_ + 1).read(name.string()));
    }
  }

  static Layer layer_of(const JsonTree& json) {
    std::optional<Layer> layer = layer_named(json.at("layer").string());
    if (!layer) {
      fail(Fault::unsupported, "the layer ", quote(json.at("layer").string()),
           " is unknown; a newer Kvant may have written it");
    }
    if (const JsonTree* attributes = json.find("attributes")) {
      layer = FieldReader::fill(*layer, *attributes);
    }
    return *layer;
  }

  StoredGraphs& file_;
  const NamedTensors& tensors_;
  int depth_;
  Graph graph_;
  Version1Graph version_1_{graph_};
  std::set<std::int32_t> variables_;
};
// NOLINTEND(misc-no-recursion)

// A message of several lines, as safe to show as those that Kvant makes.
std::string printable_lines(std::string_view message) {
  std::string shown;
  for (std::size_t end = 0; end != std::string_view::npos; message.remove_prefix(end + 1)) {
    end = message.find('\n');
    shown += printable(message.substr(0, end)) + (end == std::string_view::npos ? "" : "\n");
  }
  return shown;
}

// With all but their graphs.
EntryGraphs listed_entries(const JsonTree::List& list) {
  if (list.empty()) fail(Fault::bad_file, "there are none");
  check_entry_count(list.size());
  EntryGraphs entries;
  std::set<std::string> names;
  for (const JsonTree& json : list) {
    json.allow_only({"name", "graph", "refusal"});
    EntryGraph& entry = entries.emplace_back();
    entry.name = stored_name_of(json);
    if (!names.insert(entry.name).second)
      fail(Fault::bad_file, "the name ", quote(entry.name), " is used twice");
    const JsonTree* refusal = json.find("refusal");
    if ((refusal == nullptr) == (json.find("graph") == nullptr))
      fail(Fault::bad_file, quote(entry.name), " must have either a graph or a refusal");
    if (refusal != nullptr)
      entry.refusal.emplace(Fault::unsupported, printable_lines(restored_bytes(refusal->string())));
  }
  return entries;
}

}  // namespace

EntryGraphs import_kvant(const Bytes& bytes) {
  TensorFile file = parse_tensor_file(bytes);
  if (file.graphs.empty()) {
    fail(Fault::bad_file,
         "it holds tensors but no model; describe the network in an INI file, and name this file "
         "as its weights");
  }
  const JsonTree list = within([&] { return JsonTree::parse(file.entries); }, "its entries");
  EntryGraphs entries = within([&] { return listed_entries(list.list()); }, "its entries");
  StoredGraphs graphs{file.tensors,
                      within([&] { return JsonTree::parse(file.graphs); }, "its graph"),
                      file.is_version_1};
  std::vector<std::shared_ptr<void>> charges;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    EntryGraph& entry = entries[i];
    if (entry.refusal) continue;
    entry.graph = within(
        [&] { return StoredGraphReader(graphs, 0).read(list.list()[i].at("graph").string()); },
        entries.size() == 1 ? "its graph" : "the graph of entry " + quote(entry.name));
    entry.graph.was_saved = true;
    charges.push_back(charge_budget(layer_count(entry.graph) * layer_bytes_in_model));
  }
  entries[0].graph.metadata = std::move(file.metadata);
  return entries;
}

}  // namespace kvant::core
