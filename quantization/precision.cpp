#include "quantization/precision.h"

#include <algorithm>

namespace kvant::core {
namespace {

// A mixture converts between codes and floats, which the costs leave out.
constexpr double worthwhile_share = 0.85;

}  // namespace

Precision with_level(Precision whole, const std::vector<LayerCost>& layers, Level level) {
  for (const LayerCost& layer : layers) whole.levels[layer.node] = level;
  return whole;
}

PrecisionChoice choose_levels(const Trial& whole, const std::vector<LayerCost>& layers,
                              const QuantizeOptions& options, const Measure& measure,
                              std::int64_t samples) {
  const float target = options.min_snr_db.value_or(default_target_db);
  const auto all_at = [&](Level level) { return with_level(whole.precision, layers, level); };
  const auto gains = [&](const Precision& from, const Precision& to) {
    return total_cost(layers, to) < worthwhile_share * total_cost(layers, from);
  };
  const auto descend = [&](const Trial& start, std::initializer_list<Level> levels) {
    Descent descent(start, layers, target, measure);
    for (const Level level : levels) {
      if (level != Level::scheme || gains(all_at(Level::dynamic), whole.precision))
        descent.lower_to(level, samples);
    }
    return descent.result();
  };
  PrecisionChoice choice{.rejected = {whole}};
  Trial dynamic{whole.precision};
  // The app may expect int8 at the ends.
  if (options.has_quantized_ends()) {
    dynamic.precision = all_at(Level::dynamic);
  } else {
    dynamic.precision.scheme = ModelScheme::dynamic;
  }
  dynamic.agreement = measure(dynamic.precision);
  if (dynamic.agreement.meets(target)) {
    const Trial mixed = descend({all_at(Level::dynamic), dynamic.agreement}, {Level::scheme});
    choice.chosen = gains(all_at(Level::dynamic), mixed.precision) ? mixed : dynamic;
    return choice;
  }

  // Small weights everywhere, if that leaves half of the allowance for speed.
  Trial start{all_at(Level::weights), measure(all_at(Level::weights))};
  if (!start.agreement.meets(target + 3)) start = {all_at(Level::floats)};
  choice.chosen = descend(start, {Level::scheme, Level::dynamic, Level::weights});
  if (!options.has_quantized_ends()) choice.rejected.push_back(dynamic);
  const auto has_smaller_weights = [&](const LayerCost& layer) {
    return layer.at(Level::weights) < layer.at(Level::floats) &&
           choice.chosen.precision.levels[layer.node] != Level::floats;
  };
  if (std::ranges::any_of(layers, has_smaller_weights)) return choice;
  const bool is_dynamic_better = dynamic.agreement.snr_db > whole.agreement.snr_db;
  return {is_dynamic_better ? dynamic : whole, {is_dynamic_better ? whole : dynamic}};
}

void require_floor(const Trial& trial, const QuantizeOptions& options,
                   const std::function<Agreement()>& dynamic) {
  const float floor = options.min_snr_db.value_or(default_floor_db);
  if (trial.agreement.meets(floor)) return;
  std::string advice = "Name no scheme, and the layers that need it get more precision";
  if (!options.scheme) {
    advice = "No other choice meets it. Check that the samples are prepared as in service";
  } else if (options.scheme != ModelScheme::dynamic && !options.has_quantized_ends()) {
    if (const Agreement agreement = dynamic(); agreement.meets(floor)) {
      advice = text("The scheme dynamic keeps ", agreement,
                    ". Use that, or name no scheme to have one chosen");
    }
  }
  fail(Fault::invalid_argument, trial.precision.scheme, " loses the model's answer: at ",
       quote(trial.agreement.output), " it keeps ", trial.agreement,
       " against float, and the bound is ", floor, " dB. ", advice,
       "; or lower the bound with --min-snr (min_snr_db in a program)");
}

}  // namespace kvant::core
