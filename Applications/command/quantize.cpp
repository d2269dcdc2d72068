#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/input/sample_files.h"
#include "Applications/command/output_guard.h"
#include "Applications/command/progress_bar.h"
#include "Applications/command/quantize_report.h"
#include "Applications/command/report.h"
#include "serialization/kvant/model_file.h"

namespace kvant::core::command {
namespace {

// In the order of the enumerators.
std::vector<std::string> range_words() { return {"minmax", "percentile", "mse"}; }

template <class Enum>
Enum enumerator_of(const std::vector<std::string>& words, const std::string& word) {
  return static_cast<Enum>(std::find(words.begin(), words.end(), word) - words.begin());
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

class QuantizeCommand final : public Command {
 public:
  Usage usage() override {
    const Options own = {
        {"-o,--output", &output_, "The .kvant file to write", "FILE", true},
        {"--calibration", &calibration_,
         "Sample inputs: an array, or a folder of arrays, pictures or sounds; once for each input, "
         "or once if they are .npz files. For a language model, a text file",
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
    const std::int64_t old_bytes = file_bytes(model_.path);
    std::optional<Samples> samples;
    if (!calibration_.empty()) {
      samples = samples_from_files(rejoined_paths(calibration_), model, options_.entry,
                                   options_.settings, reader_);
    }
    const QuantizedModel result = quantized(*model, samples);
    const EntryGraphs entries = result.model->lowered_entries();
    const std::int64_t new_bytes = save_model(output_, entries);
    const std::int64_t count = samples ? samples->count : 0;
    const std::vector<Tensor> sample = samples ? samples->read(0) : std::vector<Tensor>{};
    const ModelFigures before(model, old_bytes, sample, options_);
    const ModelFigures after(result.model, new_bytes,
                             encoded_for(sample, source, entries[options_.entry].graph), options_);
    const ModelScheme scheme = result.choice.chosen.precision.scheme;
    warn_of_doubts(result, count, options_);
    if (json_) {
      Json report = Json::object({{"output", output_},
                                  {"scheme", to_text(scheme)},
                                  {"samples", count},
                                  {"untouched_entries", Json::list(result.untouched_entries)},
                                  {"refused_entries", refused_entries_as_json(entries)}});
      report.add_members_of(result_as_json(result, before, after));
      print_json(report);
      return;
    }
    say("Wrote ", printable(output_), ": ", scheme,
        samples ? text(", calibrated on ", count, " sample(s)") : "");
    say_result(result, before, after);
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
