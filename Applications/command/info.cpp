#include <algorithm>
#include <set>

#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/input/inputs.h"
#include "Applications/command/report.h"
#include "backends/cuda/segment.h"
#include "graph/subgraph.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"

namespace kvant::core::command {
namespace {

struct LayerFacts {
  std::string name;
  std::string kind;
  TensorType output;
  std::int64_t multiply_accumulates = 0;
  std::string sums;  // of a convolution or matmul: "integer" or "float"
  std::string backend;
  std::string kernel;
  bool has_shape = true;
};

template <class T>
void note_sums(const Layer& layer, const Operands& operands, std::string& sums) {
  if (const T* known = layer.as<T>()) {
    sums = known->product(operands).is_exact() ? "integer" : "float";
  }
}

std::string arithmetic_of(const Layer& layer, const Operands& operands) {
  std::string sums;
  note_sums<Convolution>(layer, operands, sums);
  note_sums<TransposedConvolution>(layer, operands, sums);
  note_sums<MatMul>(layer, operands, sums);
  if (layer.as<BlockMatMul>() != nullptr) return "integer";
  if (sums.empty() && layer.multiply_accumulates(operands) > 0) {
    // A backend's own fusion of such layers, or a recurrent one.
    sums = is_float(operands.input(0).dtype) ? "float" : "integer";
  }
  return sums;
}

LayerFacts facts_of(const Graph& graph, const Node& node, const std::string& kernel) {
  const Operands operands = graph.operands(node);
  const bool has_shape = graph.has_shapes(node);
  return {node.name.empty() ? graph[node.outputs[0]].name : node.name,
          std::string(node.layer.name()),
          operands.output(),
          has_shape ? node.layer.multiply_accumulates(operands) : 0,
          has_shape ? arithmetic_of(node.layer, operands) : "",
          std::string(node.backend),
          kernel,
          has_shape};
}

std::vector<LayerFacts> layers_of(const Program& whole) {
  std::vector<LayerFacts> layers;
  whole.for_each_step([&](const Program& program, std::size_t index) {
    const Graph& graph = program.graph();
    const Node& node = graph.nodes[index];
    const std::string& kernel = program.kernel_name(index);
    if (const auto* segment = node.layer.as<cuda::Segment>()) {
      const Graph& parts = *segment->layers;
      for (const Node& part : parts.nodes) layers.push_back(facts_of(parts, part, kernel));
    } else {
      layers.push_back(facts_of(graph, node, kernel));
    }
  });
  return layers;
}

// Before any backend has seen them.
std::vector<LayerFacts> unsized_layers_of(const Graph& graph) {
  std::vector<LayerFacts> layers;
  for (const Node& node : graph.nodes) {
    const Value& output = graph[node.outputs[0]];
    layers.push_back({.name = node.name.empty() ? output.name : node.name,
                      .kind = std::string(node.layer.name()),
                      .output = {output.dtype},
                      .has_shape = false});
  }
  return layers;
}

struct ModelTotals {
  std::int64_t weights = 0;
  std::int64_t weight_bytes = 0;
  std::int64_t multiply_accumulates = 0;
  std::int64_t arena_bytes = 0;
};

ModelTotals totals_of(Runner& runner, const std::vector<LayerFacts>& layers, bool is_sized) {
  ModelTotals totals{.arena_bytes = is_sized ? runner.program().arena_bytes() : 0};
  std::set<const void*> seen;
  for_each_graph(runner.graph(), [&](const Graph& graph) {
    for (const Value& value : graph.values) {
      if (!value.constant || !seen.insert(value.constant->bytes().address()).second) continue;
      totals.weights += value.count();
      totals.weight_bytes += static_cast<std::int64_t>(value.bytes());
    }
  });
  for (const LayerFacts& layer : layers) totals.multiply_accumulates += layer.multiply_accumulates;
  return totals;
}

// Exporters join a whole path of scopes into a name; its end says the most.
std::string end_of_name(const std::string& name) {
  constexpr std::size_t longest = 48;
  return name.size() <= longest ? printable(name)
                                : "..." + printable(name.substr(name.size() - longest + 3));
}

void print_ports(std::string_view title, const Graph& graph, const std::vector<Port>& ports) {
  Table rows;
  for (const Port& port : ports) {
    const QuantParams& quant = graph[port.value].quant;
    rows.push_back({printable(port.name), declared_type(graph, port), quant ? text(quant) : ""});
  }
  say(title);
  print_table(rows, "lll");
}

void print_layers(const std::vector<LayerFacts>& layers) {
  Table rows = {{"#", "layer", "output", "MACs", "sums", "backend", "kernel", "name"}};
  for (const LayerFacts& layer : layers) {
    const auto work = static_cast<double>(layer.multiply_accumulates);
    rows.push_back({text(rows.size() - 1), layer.kind,
                    text(layer.output.dtype, layer.has_shape ? to_text(layer.output.shape) : "[?]"),
                    work > 0 ? with_prefix(work) : "", layer.sums, layer.backend, layer.kernel,
                    end_of_name(layer.name)});
  }
  say("Layers");
  print_table(rows, "rllrllll");
}

void print_metadata(const Model& model) {
  Table rows;
  for (const auto& [key, content] : model.metadata()) {
    const bool is_short_text = content.size() <= 60 && printable(content) == content;
    rows.push_back(
        {printable(key), is_short_text ? content : text("(", content.size(), " bytes)")});
  }
  if (!rows.empty()) say("Metadata");
  print_table(rows, "ll");
}

// Empty if it can run.
std::string refusal_of(const Model& model, std::size_t entry) {
  try {
    model.graph(entry);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string names_of(const std::vector<Port>& ports) {
  constexpr std::size_t most_shown = 4;
  std::string names;
  for (std::size_t i = 0; i < ports.size() && i < most_shown; ++i)
    names += text(i > 0 ? ", " : "", end_of_name(ports[i].name));
  if (ports.size() > most_shown) names += text(" and ", ports.size() - most_shown, " more");
  return "(" + names + ")";
}

void print_entries(const Model& model, std::size_t shown) {
  if (model.entry_count() == 1) return;
  Table rows;
  for (std::size_t i = 0; i < model.entry_count(); ++i) {
    rows.push_back({model.entry_name(i).empty() ? "(no name)" : printable(model.entry_name(i)),
                    refusal_of(model, i).empty() ? text(names_of(model.graph(i).inputs), " -> ",
                                                        names_of(model.graph(i).outputs))
                                                 : "cannot run; --entry tells why",
                    i == shown ? "shown below" : ""});
  }
  say("Entries");
  print_table(rows, "lll");
}

Json entries_as_json(const Model& model) {
  Json::List list;
  for (std::size_t i = 0; i < model.entry_count(); ++i) {
    const std::string refusal = refusal_of(model, i);
    list.push_back(Json::object(
        {{"name", model.entry_name(i)}, {"refusal", refusal.empty() ? Json() : Json(refusal)}}));
  }
  return Json::list(list);
}

Json ports_as_json(const Graph& graph, const std::vector<Port>& ports) {
  Json::List list;
  for (const Port& port : ports) {
    const Value& value = graph[port.value];
    Json object = Json::object({{"name", port.name},
                                {"aliases", Json::list(port.aliases)},
                                {"type", to_text(value.dtype)},
                                {"shape", Json::list(port.dims)}});
    if (!port.dim_names.empty()) object.add("dim_names", Json::list(port.dim_names));
    if (value.quant) {
      object.add("scales", Json::list(value.quant.scales()));
      object.add("zero_points", Json::list(value.quant.zero_points()));
      if (!value.quant.is_per_tensor()) object.add("axis", value.quant.axis());
    }
    list.push_back(object);
  }
  return Json::list(list);
}

Json layers_as_json(const std::vector<LayerFacts>& layers) {
  Json::List list;
  for (const LayerFacts& layer : layers) {
    list.push_back(
        Json::object({{"name", layer.name},
                      {"layer", layer.kind},
                      {"type", to_text(layer.output.dtype)},
                      {"shape", layer.has_shape ? Json::list(layer.output.shape.dims()) : Json()},
                      {"multiply_accumulates", layer.multiply_accumulates},
                      {"sums", layer.sums.empty() ? Json() : Json(layer.sums)},
                      {"backend", layer.backend},
                      {"kernel", layer.kernel}}));
  }
  return Json::list(list);
}

// The model's outputs, with the shapes that the runner's present inputs give them if the file
// declares none.
std::vector<Port> shaped_outputs(Runner& runner, bool is_sized) {
  std::vector<Port> ports = runner.graph().outputs;
  for (std::size_t i = 0; is_sized && i < ports.size(); ++i) {
    const Shape& shape = runner.output_type(i).shape;
    if (std::ssize(ports[i].dims) != shape.rank()) {
      ports[i].dims.assign(shape.rank(), dynamic_size);
      ports[i].dim_names.clear();
    }
  }
  return ports;
}

class InfoCommand final : public Command {
 public:
  Usage usage() override {
    return {"info",
            "Show a model's entries, inputs, outputs, layers and sizes, and who runs each layer",
            "kvant info model.onnx --backend cpu",
            {model_.options(),
             {model_.entry_option()},
             {{"INPUT", &paths_, "Files that give dynamic dimensions their sizes"}},
             reader_.options(),
             settings_.options(),
             json_option(json_)}};
  }

  void run() override {
    const auto model = model_.load();
    const std::size_t entry = model_.entry_of(*model);
    if (!json_) print_entries(*model, entry);
    Runner runner(model, settings_.settings(), entry);
    const Graph& graph = runner.graph();
    if (!paths_.empty()) {
      runner.resize(InputFrames(reader_.read_run(paths_, graph, 0), graph).shapes());
    }
    if (!json_) print_ports("Inputs", graph, graph.inputs);
    const bool is_sized = prepares(runner);
    const std::vector<LayerFacts> layers =
        is_sized ? layers_of(runner.program()) : unsized_layers_of(graph);
    json_ ? print_as_json(runner, layers, is_sized) : print_text(runner, layers, is_sized);
  }

 private:
  // Without inputs, dynamic dimensions have their usual sizes, which the model need not accept.
  static bool prepares(Runner& runner) {
    try {
      runner.program();
      return true;
    } catch (const Error& error) {
      if (error.fault() != Fault::invalid_argument) throw;
      return false;
    }
  }

  static void print_text(Runner& runner, const std::vector<LayerFacts>& layers, bool is_sized) {
    const Graph& graph = runner.graph();
    print_ports("Outputs", graph, shaped_outputs(runner, is_sized));
    print_metadata(runner.model());
    print_layers(layers);
    const ModelTotals totals = totals_of(runner, layers, is_sized);
    const auto sums_in = [&](std::string_view kind) {
      return std::count_if(layers.begin(), layers.end(),
                           [&](const LayerFacts& layer) { return layer.sums == kind; });
    };
    const auto amount = [](std::int64_t number, std::string_view unit = "") {
      return with_prefix(static_cast<double>(number), unit);
    };
    const Backend& backend = *runner.backends().front();
    const std::string weights =
        text(amount(totals.weights), " in ", amount(totals.weight_bytes, "B"));
    say("Totals");
    if (!is_sized) {
      print_table({{"layers", text(layers.size())}, {"weights", weights}}, "ll");
      return say(
          "Shapes, work and memory depend on the inputs: 'kvant info MODEL INPUT...' shows them.");
    }
    Table rows = {{"layers", text(layers.size())},
                  {"convolutions and matmuls",
                   text(sums_in("integer"), " in integers, ", sums_in("float"), " in floats")},
                  {"multiply-accumulates", amount(totals.multiply_accumulates)},
                  {"weights", weights},
                  {"arena", amount(totals.arena_bytes, "B")},
                  {"backend", text(backend.name(), " (", backend.description(), ")")}};
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      if (!graph.inputs[i].is_dynamic()) continue;
      rows.push_back(
          {"with input", text(quote(graph.inputs[i].name), " at ", runner.input_type(i).shape)});
    }
    print_table(rows, "ll");
  }

  static void print_as_json(Runner& runner, const std::vector<LayerFacts>& layers, bool is_sized) {
    const Graph& graph = runner.graph();
    const ModelTotals totals = totals_of(runner, layers, is_sized);
    const auto if_sized = [&](std::int64_t number) { return is_sized ? Json(number) : Json(); };
    Json::List metadata;
    for (const auto& [key, content] : runner.model().metadata()) {
      metadata.push_back(Json::object({{"key", key}, {"bytes", content.size()}}));
    }
    print_json(Json::object({{"entries", entries_as_json(runner.model())},
                             {"entry", runner.model().entry_name(runner.entry())},
                             {"inputs", ports_as_json(graph, graph.inputs)},
                             {"outputs", ports_as_json(graph, shaped_outputs(runner, is_sized))},
                             {"metadata", Json::list(metadata)},
                             {"layers", layers_as_json(layers)},
                             {"multiply_accumulates", if_sized(totals.multiply_accumulates)},
                             {"weights", totals.weights},
                             {"weight_bytes", totals.weight_bytes},
                             {"arena_bytes", if_sized(totals.arena_bytes)}}));
  }

  ModelArgument model_;
  SettingsArguments settings_;
  InputReader reader_;
  std::vector<std::string> paths_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace kvant::core::command
