#include "quantization/blame.h"

#include <set>

#include "graph/lowering/rewriting.h"
#include "layers/nn/block_matmul.h"
#include "quantization/equalization.h"
#include "quantization/forms.h"
#include "quantization/kept_layers.h"
#include "quantization/language_model.h"
#include "quantization/spell_out_attention.h"

namespace kvant::core {
namespace {

constexpr float wanted_gain_db = 9;

std::optional<ModelScheme> scheme_of(const Graph& graph) {
  std::optional<ModelScheme> scheme;
  for (const Node& node : graph.nodes) {
    if (node.layer.as<BlockMatMul>() != nullptr) return ModelScheme::int4;
    if (gemm_options(node) == nullptr) continue;
    const Value& input = graph[node.inputs[0]];
    if (input.quant) return is_16_bit(input.dtype) ? ModelScheme::int16x8 : ModelScheme::int8;
    if (is_4_bit(graph[node.inputs[1]].dtype)) return ModelScheme::int4;
    if (graph[node.inputs[1]].quant) scheme = ModelScheme::dynamic;
  }
  return scheme;
}

// Those that `other` raised stay so.
Precision levels_of(const Graph& other, const Graph& graph, Precision precision) {
  std::map<std::string_view, Level> raised;
  for (const Node& node : other.nodes) {
    const GemmOptions* options = gemm_options(node);
    if (options == nullptr || other[node.inputs[0]].quant || node.name.empty()) continue;
    if (!other[node.inputs[1]].quant) {
      raised[node.name] = Level::floats;
    } else if (has_quantized_activations(precision.scheme)) {
      raised[node.name] =
          options->dynamic == GemmOptions::Dynamic::off ? Level::weights : Level::dynamic;
    }
  }
  for (std::size_t index = 0; index < precision.levels.size(); ++index) {
    const auto found = raised.find(graph.nodes[index].name);
    if (found != raised.end() && gemm_options(graph.nodes[index]) != nullptr)
      precision.levels[index] = found->second;
  }
  return precision;
}

}  // namespace

Blame find_blame(const Model& reference, const Model& other, const Samples& samples,
                 const Settings& settings, const Progress& progress) {
  const QuantizeOptions options{
      .scheme = scheme_of(other.graph()), .settings = settings, .progress = progress};
  const auto has_codes = [&](const Port& port) { return !!reference.graph()[port.value].quant; };
  if (!options.scheme || scheme_of(reference.graph()) || is_language_model(reference.graph()) ||
      std::ranges::any_of(reference.graph().inputs, has_codes))
    return {};
  const auto spelled_out = options.needs_ranges() ? with_attention_spelled_out(reference) : nullptr;
  const Graph& source = (spelled_out ? *spelled_out : reference).graph();
  // Floats, whatever the other model takes.
  Samples floats = samples;
  floats.read = [&](std::int64_t index) {
    return encoded_for(samples.read(index), source, source);
  };
  Graph graph = source;
  if (std::any_of(other.graph().values.begin(), other.graph().values.end(),
                  [](const Value& value) { return value.name.ends_with(scaled_suffix); }))
    equalize(graph, floats, options);
  QuantizedForms forms(graph, options);
  AgreementMeter meter(source, options);
  forms.calibrate_on(meter.recording(floats));
  forms.adopt_ranges(other.graph());
  const Measure measure = [&](const Precision& tried) {
    return meter.measure(forms.quantized(tried));
  };

  const Precision whole = levels_of(other.graph(), graph, forms.whole(*options.scheme));
  const Agreement before = measure(whole);
  std::vector<LayerCost> layers = forms.costs(whole.scheme);
  std::erase_if(layers,
                [&](const LayerCost& layer) { return whole.levels[layer.node] != Level::scheme; });
  const Precision start = with_level(whole, layers, Level::floats);
  const float target = max(before.snr_db + wanted_gain_db, default_floor_db);
  const Trial restored{start, measure(start)};
  if (before.noise == 0 || !restored.agreement.meets(target)) return {};
  Descent descent(restored, layers, target, measure);
  Blame blame;
  std::set<std::string_view> named;
  for (const Descent::Refusal& refusal : descent.lower_to(Level::scheme, meter.samples())) {
    for (const LayerCost* layer : refusal.layers) {
      const std::string& name = layer_name(source, source.nodes[layer->node]);
      if (!name.empty() && named.insert(name).second) blame.layers.push_back(name);
    }
  }
  blame.gain_db = descent.result().agreement.snr_db - before.snr_db;
  return blame;
}

}  // namespace kvant::core
