#include "quantization/quantizer.h"

#include <algorithm>
#include <array>

#include "base/float_mode.h"
#include "graph/lowering/rewriting.h"
#include "graph/subgraph.h"
#include "quantization/activations.h"
#include "quantization/probe.h"
#include "quantization/spell_out_attention.h"
#include "quantization/weights.h"
#include "serialization/ini/words.h"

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

bool is_named(const Graph& graph, const Node& node, std::string_view pattern) {
  return std::ranges::any_of(
      std::array{&node.name, &graph[node.outputs[0]].name},
      [&](const std::string* name) { return !name->empty() && matches_pattern(*name, pattern); });
}

void check_patterns(const Graph& whole, const std::vector<std::string>& keep_float) {
  for (const std::string& pattern : keep_float) {
    ini::Words names;
    bool is_used = false;
    for_each_graph(whole, [&](const Graph& graph) {
      for (const Node& node : graph.nodes) {
        is_used = is_used || is_named(graph, node, pattern);
        for (const std::string* name : {&node.name, &graph[node.outputs[0]].name}) {
          if (!name->empty()) names.emplace_back(*name);
        }
      }
    });
    if (is_used) continue;
    fail(Fault::invalid_argument, "no layer named ", quote(pattern), " can be kept in float",
         names.empty() ? "" : "; the nearest is " + quote(ini::nearest(pattern, names)));
  }
}

// Chooses the nodes that work on the inputs' contents and are not to stay in float.
WeightQuantizer::Chooser chooser_for(const std::vector<std::string>& keep_float) {
  return [&keep_float](const Graph& graph) {
    const std::vector<bool> varies = find_varying_values(graph);
    std::vector<bool> chosen;
    for (const Node& node : graph.nodes) {
      const auto keeps = [&](const std::string& pattern) { return is_named(graph, node, pattern); };
      chosen.push_back(varies[node.outputs[0]] && std::ranges::none_of(keep_float, keeps));
    }
    return chosen;
  };
}

ValueIds float_activations(const Graph& graph, const std::vector<bool>& varies) {
  ValueIds ids;
  for (ValueId id = 0; id < std::ssize(varies); ++id) {
    if (varies[id] && is_float(graph[id].dtype) && !is_rare(graph[id].dtype)) ids.push_back(id);
  }
  return ids;
}

bool is_quantized_already(const Graph& whole) {
  bool multiplies_floats = false;
  bool has_codes = false;
  for_each_graph(whole, [&](const Graph& graph) {
    multiplies_floats = multiplies_floats || any_node(graph, [&](const Node& node) {
                          return gemm_options(node) != nullptr &&
                                 is_float(graph[node.inputs[0]].dtype) &&
                                 is_float(graph[node.inputs[1]].dtype);
                        });
    for (const Value& value : graph.values) has_codes = has_codes || value.quant;
  });
  return has_codes && !multiplies_floats;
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
  require(has_samples || !options.needs_ranges(),
          "int8 and int16x8 need calibration samples; dynamic and int4 need none");
  require(options.needs_ranges() || !options.has_quantized_ends(),
          "quantized inputs and outputs need the scheme int8 or int16x8");
  require(options.percentile > 50 && options.percentile <= 100, "the percentile is ",
          options.percentile, "; expected above 50 and up to 100");
  require(!is_nan(options.min_snr_db.value_or(0)), "the least signal-to-noise ratio is NaN");
}

// Makes quantized forms of one model, from one calibration.
class Quantizer {
 public:
  Quantizer(const Model& model, const QuantizeOptions& options)
      : Quantizer(model.graph(options.entry), options, true) {
    require(!is_needless(), model.place(options.entry),
            ": it is quantized already; expected a float model");
  }
  Quantizer(Graph graph, const QuantizeOptions& options, bool must_find_names)
      : options_(options),
        graph_(std::move(graph)),
        varies_(find_varying_values(graph_)),
        eligible_(chooser_for(options.keep_float)(graph_)),
        weights_(graph_, chooser_for(options.keep_float), options.scheme == ModelScheme::int4) {
    if (must_find_names) check_patterns(graph_, options.keep_float);
  }

  bool is_needless() const { return weights_.nodes().empty() && is_quantized_already(graph_); }
  const std::vector<bool>& eligible() const { return eligible_; }
  std::vector<std::size_t> weighted_nodes() const { return weights_.nodes(); }

  // Reads each sample at least once.
  void calibrate_on(const Samples& samples) {
    Graph observed = graph_;
    const ValueIds errors =
        options_.correct_bias ? weights_.add_error_layers(observed) : ValueIds{};
    const ValueIds ranged =
        options_.needs_ranges() ? float_activations(graph_, varies_) : ValueIds{};
    Samples noted = samples;
    noted.read = [&](std::int64_t index) {
      std::vector<Tensor> sample = samples.read(index);
      if (index == 0) note_usual_shapes(graph_, sample);
      return sample;
    };
    // With nothing to observe, running the model still tells which sample does not suit it.
    const ValueIds watched =
        ranged.empty() && errors.empty() ? ValueIds{graph_.outputs[0].value} : ranged;
    calibration_ = calibrate(observed, watched, errors, noted, options_);
  }

  Graph quantized(const Precision& precision) const {
    Graph graph = graph_;
    if (has_quantized_activations(precision.scheme)) {
      const bool is_wide = precision.scheme == ModelScheme::int16x8;
      ValueRanges ranges = is_wide ? calibration_.int16_ranges : calibration_.int8_ranges;
      ranges.resize(graph.values.size());
      quantize_activations(graph, precision.quantized, ranges, is_wide ? DType::int16 : DType::int8,
                           options_);
    }
    weights_.apply(graph, precision, calibration_);
    return graph;
  }

 private:
  const QuantizeOptions& options_;
  Graph graph_;
  std::vector<bool> varies_;
  std::vector<bool> eligible_;
  WeightQuantizer weights_;
  Calibration calibration_;
};

// `dynamic` as an alternative to `int4`, whose codes it cannot use.
Graph dynamic_form(const Model& model, QuantizeOptions options, const Precision& precision) {
  options.scheme = ModelScheme::dynamic;
  return Quantizer(model, options).quantized(precision);
}

}  // namespace

QuantizedModel quantize_model(const Model& source, const std::optional<Samples>& samples,
                              const QuantizeOptions& options) {
  const StandardFloatMode float_mode;
  const BudgetScope budget(source.budget());
  check_quantize_options(options, samples.has_value());
  const std::unique_ptr<Model> spelled_out =
      options.needs_ranges() ? with_attention_spelled_out(source) : nullptr;
  const Model& model = spelled_out ? *spelled_out : source;
  Quantizer quantizer(model, options);
  require(!samples || !model.graph(options.entry).outputs.empty(), model.place(options.entry),
          ": it has no outputs to measure");
  QuantizedModel result;
  if (samples) {
    AgreementMeter meter(model.graph(options.entry), options);
    if (options.on_stage) options.on_stage("Calibrating");
    quantizer.calibrate_on(meter.recording(*samples));
    const auto measure = [&](const Precision& precision) {
      const bool is_whole = precision.quantized == quantizer.eligible();
      if (options.on_stage)
        options.on_stage(text("Measuring ", precision.scheme, is_whole ? "" : " in part"));
      const bool has_other_codes =
          options.scheme == ModelScheme::int4 && precision.scheme != ModelScheme::int4;
      return meter.measure(has_other_codes ? dynamic_form(model, options, precision)
                                           : quantizer.quantized(precision));
    };
    result.choice =
        choose_precision(quantizer.eligible(), quantizer.weighted_nodes(), options, measure);
    result.measured_samples = meter.samples();
  } else {
    result.choice.chosen.precision = {*options.scheme, quantizer.eligible()};
  }
  const Precision& precision = result.choice.chosen.precision;
  for (const std::size_t index : quantizer.weighted_nodes()) {
    const Node& node = model.graph(options.entry).nodes[index];
    if (precision.quantized[index]) continue;
    result.float_layers.push_back(
        node.name.empty() ? model.graph(options.entry)[node.outputs[0]].name : node.name);
  }
  // State stays in float, so quantized and float entries still share their variables.
  EntryGraphs entries = model.lowered_entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    EntryGraph& entry = entries[i];
    if (i == options.entry) {
      entry.graph = quantizer.quantized(precision);
    } else if (!entry.refusal && samples) {
      if (!is_quantized_already(entry.graph)) result.untouched_entries.push_back(entry.name);
    } else if (!entry.refusal) {
      const Quantizer other(entry.graph, options, false);
      if (!other.is_needless()) entry.graph = other.quantized({precision.scheme, other.eligible()});
    }
  }
  result.model = std::make_shared<const Model>(std::move(entries));
  return result;
}

}  // namespace kvant::core
