#include "quantization/quantizer.h"

#include <algorithm>

#include "graph/lowering/rewriting.h"
#include "quantization/activations.h"
#include "quantization/probe.h"
#include "quantization/weights.h"
#include "serialization/ini/words.h"
#include "tensor/float_mode.h"

namespace kvant::core {
namespace {

// Only `*` is special, since layers' names hold brackets and backslashes.
bool matches_pattern(std::string_view name, std::string_view pattern) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t used = star; used != std::string_view::npos;) {
    name.remove_prefix(used);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.ends_with(pattern);
    used = name.find(pattern.substr(0, star));
    if (used != std::string_view::npos) used += star;
  }
  return false;
}

// By node: whether it works on the inputs' contents and is not to stay in float.
std::vector<bool> choose_nodes(const Graph& graph, const std::vector<bool>& varies,
                               const std::vector<std::string>& keep_float) {
  std::vector<bool> chosen(graph.nodes.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = varies[graph.nodes[i].outputs[0]];
  for (const std::string& pattern : keep_float) {
    ini::Words names;
    bool is_used = false;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const Node& node = graph.nodes[i];
      for (const std::string* name : {&node.name, &graph[node.outputs[0]].name}) {
        if (name->empty()) continue;
        names.emplace_back(*name);
        if (!matches_pattern(*name, pattern)) continue;
        chosen[i] = false;
        is_used = true;
      }
    }
    if (is_used) continue;
    fail(Fault::invalid_argument, "no layer named ", quote(pattern), " can be kept in float",
         names.empty() ? "" : "; the nearest is " + quote(ini::nearest(pattern, names)));
  }
  return chosen;
}

// A value in a branch has no contents when the branch is not taken.
ValueIds float_activations(const Graph& graph, std::vector<bool> varies) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) varies[id] = varies[id] && node.guards.empty();
  }
  ValueIds ids;
  for (ValueId id = 0; id < std::ssize(varies); ++id) {
    if (varies[id] && is_float(graph[id].dtype)) ids.push_back(id);
  }
  return ids;
}

bool is_quantized_already(const Graph& graph) {
  const auto multiplies_floats = [&](const Node& node) {
    return product_options(node) != nullptr && is_float(graph[node.inputs[0]].dtype) &&
           is_float(graph[node.inputs[1]].dtype);
  };
  return !any_node(graph, multiplies_floats) &&
         std::any_of(graph.values.begin(), graph.values.end(),
                     [](const Value& value) { return static_cast<bool>(value.quant); });
}

// So that a model with dynamic dimensions can be described and timed with no input at hand.
void note_usual_shapes(Graph& graph, const std::vector<Tensor>& sample) {
  for (std::size_t i = 0; i < graph.inputs.size() && i < sample.size(); ++i) {
    Port& port = graph.inputs[i];
    const Ints& dims = sample[i].shape().dims();
    if (port.is_dynamic() && dims.size() == port.dims.size()) port.usual_dims = dims;
  }
}

void check_quantize_options(const QuantizeOptions& options, bool has_samples) {
  require(has_samples || !options.has_quantized_activations(),
          "int8 and int16x8 need calibration samples; dynamic and int4 need none");
  require(options.has_quantized_activations() ||
              (!options.quantize_inputs && !options.quantize_outputs),
          "quantized inputs and outputs need the scheme int8 or int16x8");
  require(options.percentile > 50 && options.percentile <= 100, "the percentile is ",
          options.percentile, "; expected above 50 and up to 100");
}

}  // namespace

std::shared_ptr<const Model> quantize_model(const Model& model,
                                            const std::optional<Samples>& samples,
                                            const QuantizeOptions& options) {
  const StandardFloatMode float_mode;
  check_quantize_options(options, samples.has_value());
  Graph graph = model.graph();
  const std::vector<bool> varies = find_varying_values(graph);
  const std::vector<bool> chosen = choose_nodes(graph, varies, options.keep_float);
  WeightQuantizer weights(graph, chosen, options);
  require(weights.has_weights() || !is_quantized_already(model.graph()),
          model.origin().empty() ? "the model" : printable(model.origin()),
          ": it is quantized already; expected a float model");

  Calibration calibration;
  if (samples) {
    Graph observed = graph;
    const ValueIds errors = options.correct_bias ? weights.add_error_layers(observed) : ValueIds{};
    const ValueIds ranged =
        options.has_quantized_activations() ? float_activations(graph, varies) : ValueIds{};
    if (!ranged.empty() || !errors.empty()) {
      Samples noted = *samples;
      noted.read = [&](std::int64_t index) {
        std::vector<Tensor> sample = samples->read(index);
        if (index == 0) note_usual_shapes(graph, sample);
        return sample;
      };
      calibration = calibrate(observed, ranged, errors, noted, options);
    }
  }
  if (options.has_quantized_activations()) {
    calibration.ranges.resize(graph.values.size());
    quantize_activations(graph, chosen, calibration.ranges, options);
  }
  weights.apply(calibration);
  return std::make_shared<const Model>(std::move(graph));
}

}  // namespace kvant::core
