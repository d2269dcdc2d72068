#include "quantization/precision.h"

#include <algorithm>
#include <deque>

namespace kvant::core {
namespace {

// Enough to single out two or three layers among a hundred.
constexpr int most_layer_trials = 40;

bool meets(const Agreement& agreement, float bound) {
  return bound <= 0 || agreement.snr_db >= bound;
}

// Starts from float, and quantizes each run of layers that keeps the target; one that does not is
// halved. Gives nothing if no layer keeps it.
std::optional<Trial> quantize_part(const Precision& whole, const std::vector<std::size_t>& weighted,
                                   float target, const Measure& measure) {
  const std::size_t nodes = whole.quantized.size();
  const auto first_node = [&](std::size_t layer) {
    return layer == 0 ? 0 : layer == weighted.size() ? nodes : weighted[layer];
  };
  std::deque<std::pair<std::size_t, std::size_t>> runs;
  const auto halve = [&](std::size_t first, std::size_t end) {
    if (end - first < 2) return;
    // The later half first, since it tends to have more of the weights.
    runs.emplace_back((first + end) / 2, end);
    runs.emplace_back(first, (first + end) / 2);
  };
  halve(0, weighted.size());
  std::optional<Trial> best;
  for (int trials = 0; trials < most_layer_trials && !runs.empty(); ++trials, runs.pop_front()) {
    const auto [first, end] = runs.front();
    Precision more = best ? best->precision : Precision{whole.scheme, std::vector<bool>(nodes)};
    for (std::size_t i = first_node(first); i < first_node(end); ++i)
      more.quantized[i] = whole.quantized[i];
    if (const Agreement agreement = measure(more); meets(agreement, target)) {
      best = {more, agreement};
    } else {
      halve(first, end);
    }
  }
  return best;
}

[[noreturn]] void refuse(const Trial& trial, float floor, const std::string& advice) {
  fail(Fault::invalid_argument, trial.precision.scheme, " loses the model's answer: at ",
       quote(trial.agreement.output), " it keeps ", trial.agreement,
       " against float, and the bound is ", floor, " dB. ", advice,
       "; or lower the bound with --min-snr (min_snr_db in a program)");
}

std::string better_choice(const Precision& refused, const QuantizeOptions& options, float floor,
                          const Measure& measure) {
  if (refused.scheme != ModelScheme::dynamic && !options.has_quantized_ends()) {
    const Agreement agreement = measure({ModelScheme::dynamic, refused.quantized});
    if (meets(agreement, floor)) {
      return text("The scheme dynamic keeps ", agreement,
                  ". Use that, or name no scheme to have one chosen");
    }
  }
  return "Name no scheme, and the layers that need it get more precision";
}

}  // namespace

PrecisionChoice choose_precision(const std::vector<bool>& eligible,
                                 const std::vector<std::size_t>& weighted,
                                 const QuantizeOptions& options, const Measure& measure) {
  const float target = options.min_snr_db.value_or(default_target_db);
  const float floor = options.min_snr_db.value_or(default_floor_db);
  const auto try_scheme = [&](ModelScheme scheme) {
    const Precision precision{scheme, eligible};
    return Trial{precision, measure(precision)};
  };
  if (options.scheme) {
    const Trial trial = try_scheme(*options.scheme);
    if (!meets(trial.agreement, floor))
      refuse(trial, floor, better_choice(trial.precision, options, floor, measure));
    return {trial};
  }

  std::vector<Trial> rejected;
  for (const ModelScheme scheme : {ModelScheme::int8, ModelScheme::dynamic, ModelScheme::int16x8}) {
    const Trial trial = try_scheme(scheme);
    if (meets(trial.agreement, target)) return {trial, rejected};
    rejected.push_back(trial);
    if (options.has_quantized_ends()) break;  // the app expects int8 there
  }
  const auto best = std::max_element(
      rejected.begin(), rejected.end(),
      [](const Trial& a, const Trial& b) { return a.agreement.snr_db < b.agreement.snr_db; });
  if (const auto part = quantize_part(best->precision, weighted, target, measure))
    return {*part, rejected};
  if (!meets(best->agreement, floor)) {
    refuse(*best, floor,
           "No other choice meets it. Check that the samples are prepared as in service");
  }
  Trial chosen = std::move(*best);
  rejected.erase(best);
  return {std::move(chosen), rejected};
}

}  // namespace kvant::core
