#include "serialization/onnx/onnx_importer.h"

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/limits.h"
#include "graph/refusals.h"
#include "layers/quant/convert.h"
#include "serialization/files.h"
#include "serialization/onnx/functions.h"
#include "serialization/onnx/node_order.h"
#include "serialization/onnx/operators.h"
#include "serialization/scoped_setting.h"

namespace kvant::core {
namespace onnx {
namespace {

struct Binding : Named {
  std::optional<std::string_view> unread_initializer;
  const NodeMessage* withheld_by = nullptr;  // for an optional output that Kvant cannot give
};
using Scope = std::unordered_map<std::string_view, Binding>;

// A domain that is imported twice has the higher version.
std::map<std::string_view, std::int64_t> opsets_by_domain(const Opsets& imported) {
  std::map<std::string_view, std::int64_t> opsets;
  for (const auto& [domain, version] : imported) {
    std::int64_t& kept = opsets.try_emplace(domain, version).first->second;
    kept = std::max(kept, version);
  }
  return opsets;
}

bool accepts_type(Operator::Takes takes, DType dtype) {
  using enum Operator::Takes;
  if (takes == anything || takes == sequences_too) return true;
  if (dtype == DType::boolean) return takes == booleans;
  return takes == numbers || takes == (is_float(dtype) ? floats : integers);
}

std::vector<std::string> dim_names_of(const PortMessage& port) {
  if (std::ranges::all_of(port.dim_names, &std::string_view::empty)) return {};
  return {port.dim_names.begin(), port.dim_names.end()};
}

class ModelImporter {
 public:
  ModelImporter(const Bytes& file, const LoadOptions& options)
      : options_(options),
        model_(parse_model(as_text(file.span()))),
        // Not `{.tensors = ...}`: if that throws, GCC 12 destroys the graph twice.
        to_{Graph(), TensorReader(file, options.folder)},
        opsets_(opsets_by_domain(model_.opsets)),
        functions_(model_, file.size()) {
    to_.add_subgraph = [this](const auto&... arguments) { return add_subgraph(arguments...); };
  }

  Graph run() {
    if (!model_.graph || opsets_.empty()) {
      fail(Fault::bad_file, "the file is cut short or damaged: it has no ",
           model_.graph ? "opset" : "graph");
    }
    const GraphMessage& graph = *model_.graph;
    if (const auto own = opsets_.find(""); own != opsets_.end()) {
      if (own->second < 1 || own->second > newest_opset) {
        refusals_.add(text("opset ", own->second, " (supported: up to ", newest_opset, ")"));
      }
    }
    open_scope(graph);
    for (const PortMessage& port : graph.inputs) {
      attempt([&] { add_input(port); }, text("input ", quote(port.name)));
    }
    add_nodes(graph);
    for (const PortMessage& port : graph.outputs) {
      attempt([&] { add_output(port); }, text("output ", quote(port.name)));
    }
    refusals_.fail_if_any();
    options_.check_input_count(to_.graph.inputs.size());
    if (options_.keeps_inner_tensors) add_inner_outputs(graph);
    add_properties(graph);
    for (const auto& [key, value] : model_.metadata) to_.graph.metadata[std::string(key)] = value;
    return std::move(to_.graph);
  }

 private:
  // Notes what is unsupported, and lets every other error through.
  template <class Action>
  void attempt(const Action& action, const std::string& place) {
    try {
      action();
    } catch (const Error& error) {
      if (error.fault() != Fault::unsupported) fail(error.fault(), place, ": ", error.what());
      refusals_.add(error.what(), place);
    }
  }

  void open_scope(const GraphMessage& graph) {
    scopes_.emplace_back(graph.initializers.size() + graph.nodes.size());
    for (const auto& [name, message] : graph.initializers) {
      bind(name, {{}, message});
    }
  }

  Binding& bind(std::string_view name, const Binding& binding) {
    const auto [entry, is_new] = scopes_.back().emplace(name, binding);
    if (!is_new) fail(Fault::bad_file, "tensor ", quote(name), " is defined twice");
    if (binding.value != no_value && binding.value != unknown_) {
      if (std::string& own = to_.graph[binding.value].name; own.empty())
        own = name.substr(0, max_name_bytes);
    }
    return entry->second;
  }

  void read_initializer(std::string_view name, std::string_view message, Binding& binding) {
    const StoredTensor stored = to_.tensors.read(message);
    binding.value = to_.graph.add_constant(stored.values, text(name));
    binding.precision = {stored.type};
  }

  Binding look_up(std::string_view name) {
    for (std::size_t depth = scopes_.size(); depth-- > outermost_scope_;) {
      const auto found = scopes_[depth].find(name);
      if (found == scopes_[depth].end()) continue;
      Binding& binding = found->second;
      if (const auto message = std::exchange(binding.unread_initializer, std::nullopt)) {
        binding.value = unknown_;
        attempt([&] { read_initializer(name, *message, binding); }, text("tensor ", quote(name)));
      }
      if (const NodeMessage* node = std::exchange(binding.withheld_by, nullptr)) {
        refusals_.add(text("the optional output ", quote(name)), to_text(*node));
      }
      return binding;
    }
    fail(Fault::bad_file, "nothing produces tensor ", quote(name));
  }

  void add_input(const PortMessage& port) {
    const auto earlier = scopes_.back().find(port.name);
    if (earlier != scopes_.back().end() && earlier->second.unread_initializer) return;
    Binding& binding = bind(port.name, {{unknown_}});
    if (!port.is_tensor) fail(Fault::unsupported, "a type that is not a tensor");
    const DType dtype = stored_type(port.element_type);
    const std::size_t index = to_.graph.inputs.size();
    const bool is_given = index < options_.input_dims.size();
    if (!port.dims && !is_given) fail(Fault::unsupported, "a shape of unknown rank");
    const Ints& dims = is_given ? options_.input_dims[index] : *port.dims;
    ValueId id = to_.graph.add_input(text(port.name), dtype, dims);
    if (port.dim_names.size() == dims.size())
      to_.graph.inputs.back().dim_names = dim_names_of(port);
    if (dtype != computed_type(port.element_type))
      id = to_.graph.add_layer(Convert{}, {id}, DType::float32);
    to_.ranks.resize(to_.graph.values.size());
    to_.ranks[id] = static_cast<int>(dims.size());
    binding.value = id;
    binding.precision.type = float_type(port.element_type);
  }

  void add_output(const PortMessage& port) {
    const Named result = look_up(port.name);
    ValueId id = result.value;
    if (const auto found = to_.stand_ins.find(id); found != to_.stand_ins.end()) {
      to_.graph.properties[text("type:", port.name)] = found->second;
      to_.graph.add_output(text(port.name), id);
      return;
    }
    if (result.layout != no_value || (port.is_typed && !port.is_tensor))
      fail(Fault::unsupported, "a type that is not a tensor");
    if (port.element_type != 0) {
      const DType declared = stored_type(port.element_type);
      if (id == unknown_) return;
      require(computed_type(port.element_type) == to_.graph[id].dtype, "it is declared as ",
              declared, " but computed as ", to_.graph[id].dtype);
      if (declared != to_.graph[id].dtype) id = to_.graph.add_layer(Convert{}, {id}, declared);
    }
    to_.graph.add_output(text(port.name), id);
    to_.graph.outputs.back().dims = port.dims.value_or(Ints());
    to_.graph.outputs.back().dim_names = dim_names_of(port);
  }

  void add_inner_outputs(const GraphMessage& graph) {
    std::set<std::string_view> taken = {""};
    for (const PortMessage& port : graph.outputs) taken.insert(port.name);
    for (const NodeMessage& node : graph.nodes) {
      for (const std::string_view name : node.outputs) {
        if (taken.contains(name)) continue;
        const Binding& made = scopes_.back().at(name);
        if (made.value == unknown_ || made.layout != no_value || to_.graph[made.value].constant)
          continue;
        to_.graph.add_output(text(name), made.value);
        to_.graph.outputs.back().is_inner = true;
      }
    }
  }

  void add_properties(const GraphMessage& graph) {
    std::map<std::string, std::string>& properties = to_.graph.properties;
    properties["producer_name"] = model_.producer_name;
    properties["domain"] = model_.domain;
    properties["doc_string"] = model_.doc_string;
    properties["graph_name"] = graph.name;
    properties["graph_doc_string"] = graph.doc_string;
    if (model_.version) properties["model_version"] = text(*model_.version);
  }

  // NOLINTBEGIN(misc-no-recursion): `max_nesting` bounds the depth.
  void add_nodes(const GraphMessage& graph) {
    for (const NodeMessage* node : running_order(graph)) {
      within([&] { add_node(*node); }, *node);
    }
  }

  void add_node(const NodeMessage& message) {
    std::vector<Named> inputs;
    inputs.reserve(message.inputs.size());
    for (const std::string_view name : message.inputs)
      inputs.push_back(name.empty() ? Binding{} : look_up(name));
    if (const FunctionMessage* function = functions_.called_by(message))
      return call(*function, message, inputs);
    // Such a node is translated only to find what else is unsupported.
    const bool is_guess = std::ranges::count(inputs, unknown_, &Named::value) > 0;
    const auto opset = opsets_.find(message.domain);
    Translation node(to_, message, opset == opsets_.end() ? 0 : opset->second, inputs);
    const Operator* entry = find_operator(message, node);
    bool is_known = entry != nullptr && !is_guess;
    try {
      const bool has_sequence =
          std::ranges::count(inputs, no_value, &Named::layout) < std::ssize(inputs);
      if (entry != nullptr && has_sequence && entry->takes != Operator::Takes::sequences_too)
        node.refuse("a sequence");
      const auto stands_in = [&](const Named& input) {
        return to_.stand_ins.contains(input.value);
      };
      if (message.op_type != "Identity" && std::ranges::any_of(inputs, stands_in))
        node.refuse("strings or maps");
      if (entry != nullptr) translate(*entry, node, is_guess);
    } catch (const Error& error) {
      const bool is_refusal = error.fault() == Fault::unsupported;
      if (!is_refusal && !is_guess && node.refusals().empty()) throw;
      if (is_refusal) node.refuse(error.what());
      is_known = false;
    }
    for (const std::string& what : node.refusals()) {
      refusals_.add(text(printable(message.op_type), " with ", what), to_text(message));
    }
    is_known = is_known && node.refusals().empty();
    for (std::size_t i = 0; i < message.outputs.size(); ++i) {
      const Named output = is_known ? node.named_output(i) : Named{unknown_};
      if (message.outputs[i].empty()) continue;
      bind(message.outputs[i],
           output.value == no_value ? Binding{{unknown_}, {}, &message} : Binding{output});
    }
  }

  static void translate(const Operator& entry, Translation& node, bool is_guess) {
    if (node.input_count() > 0 && !is_guess && entry.takes != Operator::Takes::sequences_too) {
      const DType dtype = node[node.input(0)].dtype;
      if (!accepts_type(entry.takes, dtype)) node.refuse("an input of ", dtype);
    }
    if (!keeps_float64(entry)) node.narrow_inputs();
    entry.translate(node);
    node.widen_outputs();
    if (node.refusals().empty() || node.outputs().empty() || node.outputs()[0] != no_value) {
      node.refuse_unread();
      node.check_inputs_were_read();
    }
  }

  // Inputs that are not given are left out.
  std::vector<Named> add_subgraph(const GraphMessage& graph, const std::vector<Named>& inputs) {
    const std::size_t depth = scopes_.size();
    if (depth > max_nesting)
      fail(Fault::limit, "branches, loops and functions nest over ", max_nesting, " deep");
    std::vector<Named> results;
    try {
      open_scope(graph);
      for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
        const PortMessage& port = graph.inputs[i];
        const Named& input = bind(port.name, {i < inputs.size() ? inputs[i] : Named{}});
        if (!port.dims || input.value == no_value || input.value == unknown_) continue;
        to_.ranks.resize(to_.graph.values.size());
        if (!to_.ranks[input.value]) to_.ranks[input.value] = static_cast<int>(port.dims->size());
      }
      add_nodes(graph);
      for (const PortMessage& port : graph.outputs) {
        require(results.emplace_back(look_up(port.name)).value != no_value, "it gives ",
                quote(port.name), ", which is left out");
      }
    } catch (const Error&) {
      scopes_.resize(depth);
      throw;
    }
    scopes_.resize(depth);
    return results;
  }

  void call(const FunctionMessage& function, const NodeMessage& message,
            const std::vector<Named>& inputs) {
    require(inputs.size() <= function.body.inputs.size() &&
                message.outputs.size() <= function.body.outputs.size(),
            "it has more inputs or outputs than its function");
    auto opsets = opsets_by_domain(function.opsets);
    opsets.insert(opsets_.begin(), opsets_.end());
    std::vector<Named> results;
    {
      const ScopedSetting own_opsets(opsets_, std::move(opsets));
      const ScopedSetting own_names(outermost_scope_, scopes_.size());
      results = add_subgraph(functions_.instantiate(function, message), inputs);
    }
    for (std::size_t i = 0; i < message.outputs.size(); ++i) {
      if (!message.outputs[i].empty()) bind(message.outputs[i], {results[i]});
    }
  }
  // NOLINTEND(misc-no-recursion)

  const Operator* find_operator(const NodeMessage& message, const Translation& node) {
    const std::string name =
        text(message.domain, message.domain.empty() ? "" : ".", message.op_type);
    const bool has_dots = message.op_type.find('.') != std::string_view::npos;
    const Operator* entry = has_dots ? nullptr : operator_named(name);
    if (entry == nullptr) {
      refusals_.add(text("the operator ", quote(name)), to_text(message));
    } else if (message.domain.empty() && !opsets_.contains("")) {
      fail(Fault::bad_file, "the file names no opset for ONNX's own operators");
    } else if (message.domain.empty() && node.opset() < entry->oldest_opset) {
      refusals_.add(text(name, " of opset ", node.opset(), " (supported: ", entry->oldest_opset,
                         " and newer)"),
                    to_text(message));
      return nullptr;
    }
    return entry;
  }

  const LoadOptions& options_;
  ModelMessage model_;
  Destination to_;
  std::map<std::string_view, std::int64_t> opsets_;
  Functions functions_;
  ValueId unknown_ = to_.unknown;
  std::deque<Scope> scopes_;
  std::size_t outermost_scope_ = 0;  // that is visible: a function sees only its own names
  Refusals refusals_;
};

}  // namespace
}  // namespace onnx

std::vector<OnnxOperator> onnx_operators() {
  // In the order of `Operator::Takes`.
  constexpr std::string_view type_lists[] = {"floats", "floats, integers",  "integers", "bool",
                                             "any",    "any, and sequences"};
  std::vector<OnnxOperator> list;
  for (const onnx::Operator& entry : onnx::operator_list()) {
    list.push_back({entry.name, type_lists[static_cast<int>(entry.takes)], entry.oldest_opset});
  }
  return list;
}

bool looks_like_onnx(const Bytes& file) { return onnx::starts_like_model(as_text(file.span())); }

Graph import_onnx(const Bytes& file, const LoadOptions& options) {
  return onnx::ModelImporter(file, options).run();
}

}  // namespace kvant::core
