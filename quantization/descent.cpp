#include "quantization/descent.h"

#include <algorithm>
#include <deque>

#include "tensor/math.h"

namespace kvant::core {
namespace {

// Multiply-adds for the trials of one level: about a minute on one core.
constexpr double search_budget = 3e12;
constexpr double fewest_trials = 24;
constexpr double most_trials = 200;

}  // namespace

double total_cost(const std::vector<LayerCost>& layers, const Precision& precision) {
  double total = 0;
  for (const LayerCost& layer : layers) total += layer.at(precision.levels[layer.node]);
  return total;
}

Descent::Descent(Trial start, const std::vector<LayerCost>& layers, float target_db,
                 Measure measure)
    : current_(std::move(start)),
      layers_(layers),
      target_db_(target_db),
      measure_(std::move(measure)) {}

double Descent::saving(const Refusal& run, Level level) const {
  double sum = 0;
  for (const LayerCost* layer : run.layers)
    sum += layer->at(current_.precision.levels[layer->node]) - layer->at(level);
  return sum;
}

Trial Descent::try_lowering(const Refusal& run, Level level) const {
  Precision precision = current_.precision;
  for (const LayerCost* layer : run.layers) precision.levels[layer->node] = level;
  return {precision, measure_(precision)};
}

std::vector<Descent::Refusal> Descent::lower_to(Level level, std::int64_t samples) {
  Refusal all;
  for (const LayerCost& layer : layers_) {
    const Level now = current_.precision.levels[layer.node];
    if (now < level && layer.at(level) < layer.at(now)) all.layers.push_back(&layer);
  }
  if (all.layers.empty()) return {};
  const double allowed = math::exp(target_db_ * -0.230258509F);  // ln 10 / 10
  const double fair_noise = (allowed - current_.agreement.noise) / saving(all, level);
  const double trial_cost = total_cost(layers_, current_.precision) * static_cast<double>(samples);
  auto trials = static_cast<int>(clamped(search_budget / trial_cost, fewest_trials, most_trials));

  // A run is taken if its noise is in proportion to its saving; otherwise its halves are tried.
  std::vector<Refusal> refused;
  for (std::deque runs = {all}; !runs.empty(); runs.pop_front()) {
    Refusal& run = runs.front();
    Trial trial = try_lowering(run, level);
    run.added_noise = trial.agreement.noise - current_.agreement.noise;
    if (trial.agreement.meets(target_db_) && run.added_noise <= fair_noise * saving(run, level)) {
      current_ = std::move(trial);
    } else if (run.layers.size() > 1 && (trials -= 2) >= 0) {
      // The later half first, since a tensor is rounded only for a reader that takes codes.
      const auto middle = run.layers.begin() + std::ssize(run.layers) / 2;
      runs.push_back({{middle, run.layers.end()}});
      runs.push_back({{run.layers.begin(), middle}});
    } else {
      refused.push_back(run);
    }
  }

  // What is left of the allowance goes to those that save most for it.
  std::multimap<double, Refusal> offers;
  for (const Refusal& run : refused) offers.emplace(run.added_noise / saving(run, level), run);
  std::multimap<double, Refusal> rest;
  for (const auto& [price, run] : offers) {
    if (current_.agreement.noise + run.added_noise <= allowed) {
      if (Trial trial = try_lowering(run, level); trial.agreement.meets(target_db_)) {
        current_ = std::move(trial);
        continue;
      }
    }
    rest.emplace(-run.added_noise, run);
  }
  refused.clear();
  for (const auto& [order, run] : rest) refused.push_back(run);
  return refused;
}

}  // namespace kvant::core
