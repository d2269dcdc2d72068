#include "Applications/command/quantize_report.h"

#include <set>

#include "Applications/command/report.h"
#include "Applications/command/stopwatch.h"
#include "graph/subgraph.h"

namespace kvant::core::command {
namespace {

constexpr std::pair<Level, const char*> raised_levels[] = {
    {Level::dynamic, "dynamic"}, {Level::weights, "float activations"}, {Level::floats, "float"}};
constexpr std::size_t most_listed_layers = 4;

std::int64_t constant_bytes(const Graph& whole) {
  std::size_t bytes = 0;
  std::set<const void*> seen;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Value& value : graph.values) {
      if (!value.constant || !seen.insert(value.constant->bytes().address()).second) continue;
      bytes += value.bytes() + (value.quant ? value.quant.scales().size() * sizeof(float) : 0);
    }
  });
  return static_cast<std::int64_t>(bytes);
}

}  // namespace

ModelFigures::ModelFigures(const std::shared_ptr<const Model>& model, std::int64_t bytes,
                           const std::vector<Tensor>& sample, const QuantizeOptions& options)
    : file_bytes(bytes), weight_bytes(constant_bytes(model->graph(options.entry))) {
  if (sample.empty()) return;
  Runner runner(model, options.settings, options.entry);
  runner.run_on(sample);
  const Stopwatch all;
  for (int run = 0; run < 100 && (run < 2 || all.milliseconds() < 500); ++run) {
    const Stopwatch one;
    runner.run();
    milliseconds = std::min(one.milliseconds(), milliseconds.value_or(infinity));
  }
}

void say_result(const QuantizedModel& result, const ModelFigures& before,
                const ModelFigures& after) {
  for (const Trial& trial : result.choice.rejected)
    say("All in ", trial.precision.scheme, " would keep only ", trial.agreement);
  for (const auto& [level, word] : raised_levels) {
    const std::vector<std::string> names = result.layers_at(level);
    if (names.empty()) continue;
    std::string list;
    for (std::size_t i = 0; i < min(names.size(), most_listed_layers); ++i)
      list += (i > 0 ? ", " : "") + printable(names[i]);
    say("Raised to ", word, ": ", list,
        names.size() > most_listed_layers
            ? text(" and ", names.size() - most_listed_layers, " more")
            : "");
  }
  const auto size = [](std::int64_t bytes) { return with_prefix(static_cast<double>(bytes), "B"); };
  Table rows = {{"", "before", "after"},
                {"File", size(before.file_bytes), size(after.file_bytes)},
                {"Weights", size(before.weight_bytes), size(after.weight_bytes)}};
  if (before.milliseconds && after.milliseconds) {
    rows.push_back({"Time here", with_decimals(*before.milliseconds, 2) + " ms",
                    with_decimals(*after.milliseconds, 2) + " ms"});
  }
  print_table(rows, "lrr", "");
  if (result.measured_samples == 0)
    return say("Answers: not measured; give --calibration to check them");
  say("Answers: ", result.choice.chosen.agreement, " against float, on ", result.measured_samples,
      " sample(s)");
}

Json agreement_as_json(const Agreement& agreement) {
  Json json = Json::object({{"snr_db", agreement.snr_db}, {"cosine", agreement.cosine}});
  if (agreement.same_best) json.add("same_best_share", *agreement.same_best);
  if (agreement.divergence) json.add("divergence", *agreement.divergence);
  return json;
}

Json result_as_json(const QuantizedModel& result, const ModelFigures& before,
                    const ModelFigures& after) {
  Json json = Json::object({{"weight_bytes_before", before.weight_bytes},
                            {"weight_bytes_after", after.weight_bytes},
                            {"file_bytes_before", before.file_bytes},
                            {"file_bytes_after", after.file_bytes},
                            {"measured_samples", result.measured_samples}});
  if (before.milliseconds && after.milliseconds) {
    json.add("ms_before", *before.milliseconds);
    json.add("ms_after", *after.milliseconds);
  }
  if (result.measured_samples > 0)
    json.add_members_of(agreement_as_json(result.choice.chosen.agreement));
  Json::List rejected;
  for (const Trial& trial : result.choice.rejected) {
    rejected.push_back(Json::object({{"scheme", to_text(trial.precision.scheme)}}));
    rejected.back().add_members_of(agreement_as_json(trial.agreement));
  }
  json.add("rejected", Json::list(rejected));
  json.add("dynamic_layers", Json::list(result.layers_at(Level::dynamic)));
  json.add("weights_only_layers", Json::list(result.layers_at(Level::weights)));
  json.add("float_layers", Json::list(result.layers_at(Level::floats)));
  return json;
}

void warn_of_doubts(const QuantizedModel& result, std::int64_t samples,
                    const QuantizeOptions& options) {
  if (samples == 0) return;
  if (result.had_alike_samples) {
    warn("the samples are all alike, so they say little of other inputs; give varied, real ones");
  } else if (samples < fewest_samples_to_judge) {
    warn(samples,
         " sample(s) are too few to hold some out, so the result was judged on those that "
         "set its ranges; give at least ",
         fewest_samples_to_judge, ", or better a few hundred");
  }
  if (!options.scheme && !options.min_snr_db &&
      !result.choice.chosen.agreement.meets(default_target_db)) {
    warn("no choice keeps ", default_target_db,
         " dB; check that the samples are prepared as in service, or keep the float model");
  }
}

}  // namespace kvant::core::command
