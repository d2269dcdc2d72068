#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/input/sample_files.h"
#include "Applications/command/progress_bar.h"
#include "Applications/command/quantize_report.h"
#include "Applications/command/report.h"
#include "quantization/comparison.h"

namespace kvant::core::command {
namespace {

Json differences_as_json(const std::vector<LayerDifference>& differences) {
  Json::List list;
  list.reserve(differences.size());
  for (const LayerDifference& layer : differences) {
    list.push_back(Json::object({{"name", layer.name},
                                 {"kind", layer.kind},
                                 {"type", to_text(layer.dtype)},
                                 {"snr_db", layer.decibels()},
                                 {"identical", layer.noise == 0},
                                 {"clipped_share", layer.clipped_share()},
                                 {"loses_most", layer.loses_most}}));
  }
  return Json::list(list);
}

// As one word for a shell. A star stands in for what a list or a quote cannot hold.
std::string keep_float_option(const std::vector<std::string>& layers) {
  std::string list;
  for (const std::string& name : layers) {
    if (!list.empty()) list += ',';
    for (const char c : name) list += c == ',' || c == '\'' || c <= ' ' || c > '~' ? '*' : c;
  }
  return "--keep-float '" + list + "'";
}

void print_comparison(const Comparison& comparison) {
  constexpr double full_bar_decibels = 60;
  Table rows = {{"SNR dB", "", "clipped", "", "kind", "type", "name"}};
  for (const auto* list : {&comparison.layers, &comparison.outputs}) {
    for (const LayerDifference& layer : *list) {
      rows.push_back({layer.noise == 0 ? "same" : with_decimals(layer.decibels(), 1),
                      bar_of(layer.decibels() / full_bar_decibels, 12),
                      with_decimals(100 * layer.clipped_share(), 2) + "%",
                      layer.loses_most ? "loses most" : "", layer.kind, to_text(layer.dtype),
                      printable(layer.name)});
    }
  }
  print_table(rows, "rlrllll", "");
  if (comparison.layers.empty()) say("The models share no layer names, so only outputs are shown.");
  for (const Agreement& answer : comparison.answers) say(printable(answer.output), ": ", answer);
  const Blame& blame = comparison.blame;
  if (blame.layers.empty()) return;
  say("To ",
      is_finite(blame.gain_db) ? text("gain ", with_decimals(blame.gain_db, 1), " dB")
                               : "lose nothing",
      ", quantize again with");
  say("  ", keep_float_option(blame.layers));
}

class CompareCommand final : public Command {
 public:
  Usage usage() override {
    const Options own = {
        {"MODEL_A", &reference_.path, "The reference, usually the float model", "", true},
        {"MODEL_B", &other_path_, "The model to measure against it", "", true},
        {"INPUT", &paths_, "For each input: an array, a picture, a sound, or a folder of them", "",
         true},
        {"--weights", &reference_.load_options.weights, "The weights of an INI MODEL_A", "FILE"},
        reference_.entry_option(),
        reference_.memory_limit_option(),
    };
    return {"compare",
            "Show, layer by layer, how far two models differ",
            "kvant compare model.onnx model.kvant samples.npy",
            {own, reader_.options(), settings_.options(), json_option(json_)}};
  }

  void run() override {
    auto reference = reference_.load();
    const BudgetScope budget(reference->budget());  // one limit for both
    reference = chosen_entry(reference);
    const auto other = chosen_entry(load_model(other_path_));
    const Samples samples = samples_from_files(paths_, reference, 0, settings_.settings(), reader_);
    const Comparison comparison = [&] {
      ProgressBar bar("Comparing");
      return compare_models(*reference, *other, samples, settings_.settings(), bar.progress());
    }();
    if (!json_) return print_comparison(comparison);
    Json::List answers;
    for (const Agreement& answer : comparison.answers) answers.push_back(agreement_as_json(answer));
    print_json(Json::object({{"samples", samples.count},
                             {"answers", Json::list(answers)},
                             {"keep_float", Json::list(comparison.blame.layers)},
                             {"keep_float_gain_db", comparison.blame.gain_db},
                             {"layers", differences_as_json(comparison.layers)},
                             {"outputs", differences_as_json(comparison.outputs)}}));
  }

 private:
  std::shared_ptr<const Model> chosen_entry(const std::shared_ptr<const Model>& model) const {
    return entry_as_model(model, reference_.entry_of(*model));
  }

  ModelArgument reference_;
  std::string other_path_;
  std::vector<std::string> paths_;
  SettingsArguments settings_;
  InputReader reader_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace kvant::core::command
