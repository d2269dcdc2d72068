#include "Applications/command/app_runner.h"
#include "Applications/command/command_list.h"
#include "Applications/command/findings.h"
#include "Applications/command/input/inputs.h"
#include "Applications/command/output_folder.h"
#include "Applications/command/output_guard.h"
#include "Applications/command/outputs.h"
#include "Applications/command/report.h"
#include "serialization/files.h"

namespace kvant::core::command {
namespace {

using Results = std::vector<QuantizedTensor>;

class RunCommand final : public Command {
 public:
  Usage usage() override {
    return {
        "run",
        "Run a model on arrays, pictures or sounds",
        "kvant run mobilenet.tflite cat.jpg --labels labels.txt\n  kvant run model.onnx input.npy "
        "--output results",
        {model_.options(),
         {model_.entry_option()},
         {{"INPUT", &paths_,
           "One array, picture or sound for each input, in order, or one .npz for all; or several "
           "pictures or sounds, which run one by one"},
          {"-o,--output", &folder_, "Write output_0.npy, ... into this folder", "DIR"},
          {"--labels", &labels_path_, "Class names; by default, those inside the model", "FILE"},
          {"--top", &top_, "Show this many best classes; with labels, 5 by default", "N"}},
         findings_.options(),
         reader_.options(),
         settings_.options(),
         json_option(json_)}};
  }

  void run() override {
    OutputFolder folder(folder_);
    findings_.check_options(paths_.size());
    std::vector<std::string> replaced = folder.earlier_files();
    if (!findings_.drawing_path().empty()) replaced.push_back(findings_.drawing_path());
    const OutputGuard guard(replaced);
    guard.check_inputs(paths_);
    if (!labels_path_.empty()) labels_file_ = read_file(labels_path_);
    AppRunner runner(model_, settings_.settings());
    reader_.probe_with(runner.shape_probe());
    const Graph& graph = runner.interface();
    const std::size_t runs = InputReader::run_count(paths_, graph);
    std::vector<RunOutput> outputs;
    for (std::size_t run = 0; run < runs; ++run) {
      std::optional<Placement> placement;
      const InputFrames frames(reader_.read_run(paths_, graph, run, &placement), graph);
      if (run == 0) folder.prepare(runner.output_count());
      const std::string_view picture = runs > 1 ? paths_[run] : std::string_view();
      const auto run_frames = [&] {
        runner.reset();
        for (std::int64_t frame = 0; frame < frames.count(); ++frame) {
          runner.feed(frames.frame(frame));
          runner.run();
          const Results results = runner.outputs();
          findings_.add(results, placement, graph, labels_path_, picture);
          if (outputs.empty()) outputs = outputs_like(results, runner, folder);
          for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].add(results[i], picture);
        }
      };
      // What goes wrong with the first may not be the picture's doing.
      run == 0 ? run_frames() : within(run_frames, printable(picture));
    }
    for (const RunOutput& output : outputs) output.save();
    folder.remove_stale_files();
    report(outputs);
  }

 private:
  std::vector<RunOutput> outputs_like(const Results& first, const AppRunner& runner,
                                      const OutputFolder& folder) const {
    std::vector<RunOutput> outputs;
    outputs.reserve(first.size());
    std::string misfit = "no output of the model holds one score for each class";
    bool fitted = findings_.has_boxes();
    for (std::size_t i = 0; i < first.size(); ++i) {
      const std::size_t classes = findings_.has_boxes() ? 0 : class_count(first[i].codes().shape());
      std::optional<Labels> labels = labels_path_.empty() ? own_labels(runner.interface(), classes)
                                                          : file_labels(classes, misfit);
      fitted = fitted || labels.has_value();
      outputs.emplace_back(RunOutput::Plan{runner.output_name(i), folder.file(i), json_,
                                           std::move(labels),
                                           static_cast<std::size_t>(top_ > 0 ? top_ : 5)});
    }
    // A label file must fit at least one output.
    require(fitted || labels_path_.empty(), printable(labels_path_), ": ", misfit);
    return outputs;
  }

  std::optional<Labels> own_labels(const Graph& graph, std::size_t classes) const {
    if (classes < 2) return std::nullopt;
    std::optional<Labels> labels = labels_in_metadata(graph.metadata, classes);
    if (!labels && top_ > 0) labels = numbered_labels(classes);
    return labels;
  }

  std::optional<Labels> file_labels(std::size_t classes, std::string& misfit) const {
    if (classes == 0) return std::nullopt;
    try {
      return parse_labels(as_text(labels_file_.span()), classes);
    } catch (const Error& error) {
      misfit = error.what();
      return std::nullopt;
    }
  }

  void report(const std::vector<RunOutput>& outputs) const {
    if (json_) print_part(R"({"outputs":[)");
    for (const RunOutput& output : outputs) {
      if (json_ && &output != outputs.data()) print_part(",");
      output.print();
    }
    if (!json_) return findings_.print();
    print_line(findings_.has_boxes() ? text(R"(],"findings":)", findings_.as_json().text(), "}")
                                     : "]}");
  }

  ModelArgument model_;
  SettingsArguments settings_;
  InputReader reader_;
  Findings findings_;
  std::vector<std::string> paths_;
  std::string folder_;
  std::string labels_path_;
  Bytes labels_file_;
  int top_ = 0;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace kvant::core::command
