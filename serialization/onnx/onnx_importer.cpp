#include "serialization/onnx/onnx_importer.h"

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "graph/refusals.h"
#include "layers/compare.h"
#include "layers/convert.h"
#include "layers/merge.h"
#include "serialization/files.h"
#include "serialization/onnx/node_order.h"
#include "serialization/onnx/operators.h"
#include "tensor/limits.h"

namespace kvant::core {
namespace onnx {
namespace {

struct Binding {
  ValueId value = no_value;
  std::optional<std::string_view> unread_initializer;
  const NodeMessage* withheld_by = nullptr;  // for an optional output that Kvant cannot give
  Precision precision;
};
using Scope = std::unordered_map<std::string_view, Binding>;

// A domain that is imported twice has the higher version.
std::map<std::string_view, std::int64_t> opsets_by_domain(const ModelMessage& model) {
  std::map<std::string_view, std::int64_t> opsets;
  for (const auto& [domain, version] : model.opsets) {
    std::int64_t& kept = opsets.try_emplace(domain, version).first->second;
    kept = std::max(kept, version);
  }
  return opsets;
}

bool accepts_type(Operator::Takes takes, DType dtype) {
  using enum Operator::Takes;
  if (takes == anything) return true;
  if (dtype == DType::boolean) return takes == booleans;
  return takes == numbers || takes == (is_float(dtype) ? floats : integers);
}

class ModelImporter {
 public:
  ModelImporter(const Bytes& file, const std::string& folder)
      : model_(parse_model(as_text(file.span()))),
        // Not `{.tensors = ...}`: if that throws, GCC 12 destroys the graph twice.
        to_{Graph(), TensorReader(file, folder)},
        opsets_(opsets_by_domain(model_)),
        unknown_(to_.graph.add_value(DType::float32)) {}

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
    add_nodes(graph, {});
    for (const PortMessage& port : graph.outputs) {
      attempt([&] { add_output(port); }, text("output ", quote(port.name)));
    }
    refusals_.fail_if_any();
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
      bind(name, {.unread_initializer = message});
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
    binding.precision = {stored.type,
                         stored.keys ? to_.graph.add_constant(*stored.keys) : no_value};
  }

  Binding look_up(std::string_view name) {
    for (std::size_t depth = scopes_.size(); depth-- > 0;) {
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
    Binding& binding = bind(port.name, {unknown_});
    if (!port.is_tensor) fail(Fault::unsupported, "a type that is not a tensor");
    const DType dtype = stored_type(port.element_type);
    if (!port.dims) fail(Fault::unsupported, "a shape of unknown rank");
    ValueId id = to_.graph.add_input(text(port.name), dtype, *port.dims);
    if (dtype == DType::float16) id = to_.graph.add_layer(Convert{}, {id}, DType::float32);
    to_.ranks.resize(to_.graph.values.size());
    to_.ranks[id] = static_cast<int>(port.dims->size());
    binding.value = id;
    binding.precision.type = float_type(port.element_type);
  }

  void add_output(const PortMessage& port) {
    ValueId id = look_up(port.name).value;
    if (port.is_typed && !port.is_tensor) fail(Fault::unsupported, "a type that is not a tensor");
    if (port.element_type != 0) {
      const DType declared = stored_type(port.element_type);
      if (id == unknown_) return;
      require(computed_type(port.element_type) == to_.graph[id].dtype, "it is declared as ",
              declared, " but computed as ", to_.graph[id].dtype);
      if (declared == DType::float16) id = to_.graph.add_layer(Convert{}, {id}, declared);
    }
    to_.graph.add_output(text(port.name), id);
    to_.graph.outputs.back().dims = port.dims.value_or(Ints());
  }

  // NOLINTBEGIN(misc-no-recursion): `parse_model` bounds the nesting.
  void add_nodes(const GraphMessage& graph, const ValueIds& guards) {
    for (const NodeMessage* node : running_order(graph)) {
      within([&] { add_node(*node, guards); }, *node);
    }
  }

  void add_node(const NodeMessage& message, const ValueIds& guards) {
    ValueIds inputs;
    std::vector<Precision> precisions;
    for (const std::string_view name : message.inputs) {
      const Binding binding = name.empty() ? Binding{} : look_up(name);
      inputs.push_back(binding.value);
      precisions.push_back(binding.precision);
    }
    // Such a node is translated only to find what else is unsupported.
    const bool is_guess = std::find(inputs.begin(), inputs.end(), unknown_) != inputs.end();
    const auto opset = opsets_.find(message.domain);
    Translation node(to_, message, opset == opsets_.end() ? 0 : opset->second, inputs,
                     std::move(precisions), guards);
    const Operator* entry = find_operator(message, node);
    bool is_known = entry != nullptr && !is_guess;
    try {
      if (entry != nullptr) translate(*entry, node, is_guess, guards);
    } catch (const Error& error) {
      const bool is_refusal = error.fault() == Fault::unsupported;
      if (!is_refusal && !is_guess && node.refusals().empty()) throw;
      if (is_refusal && !is_guess) node.refuse(error.what());
      is_known = false;
    }
    for (const std::string& what : node.refusals()) {
      refusals_.add(text(printable(message.op_type), " with ", what), to_text(message));
    }
    is_known = is_known && node.refusals().empty();
    for (std::size_t i = 0; i < message.outputs.size(); ++i) {
      const ValueId id = is_known ? node.outputs()[i] : unknown_;
      if (message.outputs[i].empty()) continue;
      bind(message.outputs[i],
           id == no_value
               ? Binding{unknown_, {}, &message}
               : Binding{id, {}, nullptr, is_known ? node.output_precision(i) : Precision{}});
    }
  }

  void translate(const Operator& entry, Translation& node, bool is_guess, const ValueIds& guards) {
    if (node.input_count() > 0 && !is_guess) {
      const DType dtype = node[node.input(0)].dtype;
      if (!accepts_type(entry.takes, dtype)) node.refuse("an input of ", dtype);
    }
    if (entry.translate == nullptr) {
      flatten_if(node, guards);
    } else if (is_guess || !translate_in_float64(entry, node)) {
      entry.translate(node);
    }
    if (node.refusals().empty() || node.outputs().empty() || node.outputs()[0] != no_value) {
      node.refuse_unread();
      node.check_inputs_were_read();
    }
  }

  std::vector<Binding> add_branch(Translation& node, const char* attribute, ValueIds guards,
                                  ValueId guard) {
    const GraphMessage& branch = *node.get(attribute, Attribute::Type::graph).graph;
    require(branch.inputs.empty() && branch.outputs.size() == node.outputs().size(), "its ",
            attribute, " must have no inputs and ", node.outputs().size(), " outputs");
    guards.push_back(guard);
    const std::size_t depth = scopes_.size();
    std::vector<Binding> results;
    try {
      open_scope(branch);
      add_nodes(branch, guards);
      for (const PortMessage& port : branch.outputs) results.push_back(look_up(port.name));
    } catch (const Error&) {
      scopes_.resize(depth);
      throw;
    }
    scopes_.resize(depth);
    return results;
  }

  void flatten_if(Translation& node, const ValueIds& guards) {
    const ValueId condition = node.input(0);
    const ValueId opposite =
        node.add(Compare{}, {condition, node.scalar(0, DType::boolean)}, DType::boolean);
    const std::vector<Binding> if_true = add_branch(node, "then_branch", guards, condition);
    const std::vector<Binding> if_false = add_branch(node, "else_branch", guards, opposite);
    const auto merged = [&](ValueId a, ValueId b) {
      return node.add(Merge{}, {condition, a, b}, node[a].dtype);
    };
    for (std::size_t i = 0; i < if_true.size(); ++i) {
      const ValueId a = if_true[i].value;
      const ValueId b = if_false[i].value;
      const bool is_known = a != unknown_ && b != unknown_;
      require(!is_known || node[a].dtype == node[b].dtype, "its branches give ", node[a].dtype,
              " and ", node[b].dtype, " as output ", i);
      node.give(is_known ? merged(a, b) : unknown_, i);
      const Precision& first = if_true[i].precision;
      const Precision& second = if_false[i].precision;
      const bool has_keys = first.keys != no_value && second.keys != no_value;
      node.set_precision(i, {first.type, has_keys ? merged(first.keys, second.keys) : no_value});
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

  ModelMessage model_;
  Destination to_;
  std::map<std::string_view, std::int64_t> opsets_;
  ValueId unknown_;  // stands for every tensor that follows from something refused
  std::deque<Scope> scopes_;
  Refusals refusals_;
};

}  // namespace
}  // namespace onnx

std::vector<OnnxOperator> onnx_operators() {
  // In the order of `Operator::Takes`.
  constexpr std::string_view type_lists[] = {"floats", "floats, integers", "integers", "bool",
                                             "any"};
  std::vector<OnnxOperator> list;
  for (const onnx::Operator& entry : onnx::operator_list()) {
    list.push_back({entry.name, type_lists[static_cast<int>(entry.takes)], entry.oldest_opset});
  }
  return list;
}

bool looks_like_onnx(const Bytes& file) { return onnx::starts_like_model(as_text(file.span())); }

Graph import_onnx(const Bytes& file, const std::string& folder) {
  return onnx::ModelImporter(file, folder).run();
}

}  // namespace kvant::core
