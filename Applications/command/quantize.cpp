#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/input/sample_files.h"
#include "Applications/command/output_guard.h"
#include "Applications/command/progress_bar.h"
#include "Applications/command/report.h"
#include "graph/subgraph.h"
#include "quantization/quantizer.h"
#include "serialization/kvant/model_file.h"

namespace kvant::core::command {
namespace {

// In the order of the enumerators.
std::vector<std::string> range_words() { return {"minmax", "percentile", "mse"}; }

template <class Enum>
Enum enumerator_of(const std::vector<std::string>& words, const std::string& word) {
  return static_cast<Enum>(std::find(words.begin(), words.end(), word) - words.begin());
}

// With their scales.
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

std::int64_t file_bytes(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

// Lists arrive split at their commas, which may have been part of a path.
std::vector<std::string> rejoined_paths(const std::vector<std::string>& pieces) {
  std::vector<std::string> paths;
  std::string path;
  for (const std::string& piece : pieces) {
    path += path.empty() ? piece : "," + piece;
    if (access(path.c_str(), F_OK) == 0) paths.push_back(std::exchange(path, {}));
  }
  return path.empty() ? paths : pieces;
}

void say_sizes(std::string_view what, std::int64_t before, std::int64_t after) {
  say(what, with_prefix(static_cast<double>(before), "B"), " before, ",
      with_prefix(static_cast<double>(after), "B"), " after");
}

void say_choice(const QuantizedModel& result) {
  if (result.measured_samples == 0)
    return say("Answers: not measured; give --calibration to check them");
  say("Answers: ", result.choice.chosen.agreement, " against float, on ", result.measured_samples,
      " sample(s)");
  for (const Trial& trial : result.choice.rejected) {
    say("         all in ", trial.precision.scheme, " would keep only ", trial.agreement);
  }
  for (const std::string& name : result.float_layers)
    say("         kept in float: ", printable(name));
}

Json agreement_as_json(const Agreement& agreement) {
  return Json::object({{"snr_db", agreement.snr_db}, {"cosine", agreement.cosine}});
}

Json choice_as_json(const QuantizedModel& result) {
  Json choice = Json::object({{"measured_samples", result.measured_samples}});
  if (result.measured_samples > 0)
    choice.add_members_of(agreement_as_json(result.choice.chosen.agreement));
  Json::List rejected;
  for (const Trial& trial : result.choice.rejected) {
    rejected.push_back(Json::object({{"scheme", to_text(trial.precision.scheme)}}));
    rejected.back().add_members_of(agreement_as_json(trial.agreement));
  }
  choice.add("rejected", Json::list(rejected));
  choice.add("float_layers", Json::list(result.float_layers));
  return choice;
}

class QuantizeCommand final : public Command {
 public:
  Usage usage() override {
    const Options own = {
        {"-o,--output", &output_, "The .kvant file to write", "FILE", true},
        {"--calibration", &calibration_,
         "Sample inputs: an array, or a folder of arrays, pictures or sounds; once for each input, "
         "or once if they are .npz files",
         "PATH"},
        {"--scheme", &scheme_,
         "By default, the fastest that keeps the answers; dynamic and int4 need no calibration",
         "NAME", false, scheme_words()},
        {"--min-snr", &min_snr_db_,
         "The least signal-to-noise ratio against float; by default it aims for 20 and refuses "
         "under 10; 0 accepts any",
         "DB"},
        {"--ranges", &ranges_, "How activation ranges are chosen; minmax by default", "METHOD",
         false, range_words()},
        {"--percentile", &percentile_, "For --ranges percentile; 99.99 by default", "P"},
        {"--no-bias-correction", &no_bias_correction_,
         "Leave in the mean error that rounding the weights causes"},
        {"--keep-float", &options_.keep_float, "Layers to keep in float; * matches any text",
         "NAME,..."},
        {"--quantize-inputs", &options_.quantize_inputs, "Take codes instead of floats"},
        {"--quantize-outputs", &options_.quantize_outputs, "Give codes instead of floats"},
    };
    return {"quantize",
            "Turn a float model into a quantized .kvant file",
            "kvant quantize model.onnx --calibration samples.npy --output model.kvant",
            {model_.options(),
             {model_.entry_option()},
             own,
             reader_.options(),
             settings_.options(),
             json_option(json_)}};
  }

  void run() override {
    complete_options();
    const OutputGuard guard = OutputGuard::for_model(output_);
    guard.check_inputs(rejoined_paths(calibration_));
    const auto model = model_.load();
    const BudgetScope budget(model->budget());
    options_.entry = model_.entry_of(*model);
    const Graph& source = model->graph(options_.entry);
    const std::int64_t before = file_bytes(model_.path);
    std::optional<Samples> samples;
    if (!calibration_.empty()) {
      samples = samples_from_files(rejoined_paths(calibration_), model, options_.entry,
                                   options_.settings, reader_);
    }
    const QuantizedModel result = quantized(*model, samples);
    const EntryGraphs entries = result.model->lowered_entries();
    const Graph& made = entries[options_.entry].graph;
    const std::int64_t after = save_model(output_, entries);
    const std::int64_t count = samples ? samples->count : 0;
    const ModelScheme scheme = result.choice.chosen.precision.scheme;
    if (json_) {
      Json report = Json::object({{"output", output_},
                                  {"scheme", to_text(scheme)},
                                  {"samples", count},
                                  {"weight_bytes_before", constant_bytes(source)},
                                  {"weight_bytes_after", constant_bytes(made)},
                                  {"file_bytes_before", before},
                                  {"file_bytes_after", after},
                                  {"untouched_entries", Json::list(result.untouched_entries)},
                                  {"refused_entries", refused_entries_as_json(entries)}});
      report.add_members_of(choice_as_json(result));
      print_json(report);
      return;
    }
    say("Wrote ", printable(output_), ": ", scheme,
        samples ? text(", calibrated on ", count, " sample(s)") : "");
    say_choice(result);
    say_sizes("Weights: ", constant_bytes(source), constant_bytes(made));
    say_sizes("File:    ", before, after);
    for (const std::string& name : result.untouched_entries) {
      say("The entry ", quote(name),
          " stays in float; to quantize it, run this on the new file with --entry and its "
          "samples");
    }
    say_refused_entries(entries);
  }

 private:
  void complete_options() {
    if (ranges_.empty()) ranges_ = is_nan(percentile_) ? "minmax" : "percentile";
    if (!is_nan(percentile_) && ranges_ != "percentile") {
      throw UsageError("--percentile does not go with --ranges " + ranges_);
    }
    if (!is_nan(percentile_)) options_.percentile = percentile_;
    if (!is_nan(min_snr_db_)) options_.min_snr_db = min_snr_db_;
    if (!scheme_.empty()) options_.scheme = enumerator_of<ModelScheme>(scheme_words(), scheme_);
    options_.ranges = enumerator_of<QuantizeOptions::Ranges>(range_words(), ranges_);
    options_.correct_bias = !no_bias_correction_;
    options_.settings = settings_.settings();
    if (options_.needs_ranges() && calibration_.empty()) {
      throw UsageError((scheme_.empty() ? "choosing a scheme" : "the scheme " + scheme_) +
                       " needs --calibration; the schemes dynamic and int4 do not");
    }
  }

  QuantizedModel quantized(const Model& model, const std::optional<Samples>& samples) const {
    ProgressBar bar("Calibrating");
    QuantizeOptions options = options_;
    options.progress = bar.progress();
    options.on_stage = [&](const std::string& stage) { bar.set_label(stage); };
    return quantize_model(model, samples, options);
  }

  ModelArgument model_;
  SettingsArguments settings_;
  InputReader reader_;
  QuantizeOptions options_;
  std::string output_;
  std::vector<std::string> calibration_;
  std::string scheme_;
  std::string ranges_;
  float percentile_ = not_a_number();
  float min_snr_db_ = not_a_number();
  bool no_bias_correction_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_quantize_command() { return std::make_unique<QuantizeCommand>(); }

}  // namespace kvant::core::command
