#include "quantization/quantizer.h"

#include <algorithm>

#include "base/float_mode.h"
#include "quantization/equalization.h"
#include "quantization/forms.h"
#include "quantization/kept_layers.h"
#include "quantization/language_model.h"
#include "quantization/spell_out_attention.h"

namespace kvant::core {
namespace {

void check_quantize_options(const QuantizeOptions& options, bool has_samples) {
  require(has_samples || !options.needs_ranges(),
          "int8 and int16x8 need calibration samples; dynamic and int4 need none");
  require(options.needs_ranges() || !options.has_quantized_ends(),
          "quantized inputs and outputs need the scheme int8 or int16x8");
  require(options.percentile > 50 && options.percentile <= 100, "the percentile is ",
          options.percentile, "; expected above 50 and up to 100");
  require(!is_nan(options.min_snr_db.value_or(0)), "the least signal-to-noise ratio is NaN");
}

// Calibrates and chooses. It may put forms of an equalized graph in the place of `forms`.
void choose(std::unique_ptr<QuantizedForms>& forms, const Graph& source, const Samples& samples,
            const QuantizeOptions& options, QuantizedModel& result) {
  AgreementMeter meter(source, options);
  forms->calibrate_on(meter.recording(samples));
  int trials = 0;
  const Measure measure = [&](const Precision& precision) {
    options.begin_stage(text("Measuring, trial ", ++trials));
    return meter.measure(forms->quantized(precision, true));
  };
  const Precision whole = forms->whole(options.scheme.value_or(ModelScheme::int8));
  Trial trial{whole, measure(whole)};
  const float target = options.min_snr_db.value_or(default_target_db);
  if (!trial.agreement.meets(target) && whole.scheme != ModelScheme::int4) {
    if (Graph equalized = source; equalize(equalized, samples, options)) {
      auto plain = std::exchange(forms, std::make_unique<QuantizedForms>(equalized, options));
      forms->calibrate_on(samples);
      if (const Agreement agreement = measure(whole); agreement.snr_db > trial.agreement.snr_db) {
        trial.agreement = agreement;
      } else {
        forms = std::move(plain);
      }
    }
  }
  result.choice = {trial};
  if (!options.scheme && !trial.agreement.meets(target)) {
    result.choice =
        choose_levels(trial, forms->costs(whole.scheme), options, measure, meter.samples());
  }
  require_floor(result.choice.chosen, options, [&] {
    QuantizeOptions other = options;
    other.scheme = ModelScheme::dynamic;  // which cannot use the codes of int4
    return meter.measure(QuantizedForms(source, other).quantized({*other.scheme, whole.levels}));
  });
  result.measured_samples = meter.samples();
  result.had_alike_samples = meter.saw_alike_samples();
}

// A mixture with no static codes left goes by the name `dynamic`.
void name_the_mixture(const QuantizedForms& forms, const QuantizeOptions& options,
                      QuantizedModel& result) {
  Precision& precision = result.choice.chosen.precision;
  const Precision whole = forms.whole(precision.scheme);
  const std::vector<std::size_t> weighted = forms.weighted_nodes();
  const auto is_static = [&](const LayerCost& layer) {
    return precision.levels[layer.node] == Level::scheme;
  };
  if (precision.levels != whole.levels && !options.has_quantized_ends() &&
      std::ranges::none_of(forms.costs(precision.scheme), is_static)) {
    precision.scheme = ModelScheme::dynamic;
    std::ranges::replace(precision.levels, Level::dynamic, Level::scheme);
  }
  for (const std::size_t index : weighted) {
    if (precision.levels[index] == Level::scheme) continue;
    result.raised_layers.emplace_back(layer_name(forms.graph(), forms.graph().nodes[index]),
                                      precision.levels[index]);
  }
}

}  // namespace

std::vector<std::string> QuantizedModel::layers_at(Level level) const {
  std::vector<std::string> names;
  for (const auto& [name, own] : raised_layers) {
    if (own == level) names.push_back(name);
  }
  return names;
}

QuantizedModel quantize_model(const Model& source, const std::optional<Samples>& samples,
                              const QuantizeOptions& options) {
  const StandardFloatMode float_mode;
  const BudgetScope budget(source.budget());
  check_quantize_options(options, samples.has_value());
  if (is_language_model(source.graph(options.entry)))
    return quantize_language_model(source, samples, options);
  const std::unique_ptr<Model> spelled_out =
      options.needs_ranges() ? with_attention_spelled_out(source) : nullptr;
  const Model& model = spelled_out ? *spelled_out : source;
  const Graph& graph = model.graph(options.entry);
  check_patterns(graph, options.keep_float);
  auto forms = std::make_unique<QuantizedForms>(graph, options);
  require(!forms->is_needless(), model.place(options.entry),
          ": it is quantized already; expected a float model");
  require(!samples || !graph.outputs.empty(), model.place(options.entry),
          ": it has no outputs to measure");
  QuantizedModel result;
  if (samples) {
    choose(forms, graph, *samples, options, result);
    name_the_mixture(*forms, options, result);
  } else {
    result.choice.chosen.precision = forms->whole(*options.scheme);
  }
  const Precision& precision = result.choice.chosen.precision;
  // State stays in float, so quantized and float entries still share their variables.
  EntryGraphs entries = model.lowered_entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    EntryGraph& entry = entries[i];
    if (i == options.entry) {
      entry.graph = forms->quantized(precision);
    } else if (!entry.refusal && samples) {
      if (!is_quantized_already(entry.graph)) result.untouched_entries.push_back(entry.name);
    } else if (!entry.refusal) {
      const QuantizedForms other(entry.graph, options);
      if (!other.is_needless()) entry.graph = other.quantized(other.whole(precision.scheme));
    }
  }
  result.model = std::make_shared<const Model>(std::move(entries));
  return result;
}

}  // namespace kvant::core
