#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/inputs.h"
#include "Applications/command/outputs.h"
#include "Applications/command/report.h"
#include "serialization/files.h"
#include "serialization/npy/npy.h"

namespace kvant::core::command {
namespace {

void make_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) {
      fail(Fault::io, printable(path), ": cannot make the folder: ", std::strerror(errno));
    }
  }
}

class RunCommand final : public Command {
 public:
  Usage usage() override {
    return {
        "run",
        "Run a model on arrays or pictures",
        "kvant run mobilenet.tflite cat.jpg --labels labels.txt\n  kvant run model.onnx input.npy "
        "--output results",
        {model_.options(),
         {{"INPUT", &paths_,
           "One .npy file or picture for each input, in order; or several pictures for one input"},
          {"-o,--output", &folder_, "Write output_0.npy, ... into this folder", "DIR"},
          {"--labels", &labels_path_, "Class names; by default, those inside the model", "FILE"},
          {"--top", &top_, "Show this many best classes; with labels, 5 by default", "N"}},
         reader_.options(),
         settings_.options(),
         json_option(json_)}};
  }

  void run() override {
    Runner runner(model_.load(), settings_.settings());
    const Graph& graph = runner.model().graph();
    const InputFrames frames(reader_.read_all(paths_, graph), graph);
    std::vector<RunOutput> outputs(graph.outputs.size());
    for (std::int64_t frame = 0; frame < frames.count(); ++frame) {
      std::vector<QuantizedTensor> results = runner.run_on(frames.frame(frame));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        outputs[i].name = graph.outputs[i].name;
        outputs[i].frames.push_back(std::move(results[i]));
      }
    }
    labels_path_.empty() ? attach_own_labels(outputs, graph) : attach_label_file(outputs);
    if (!folder_.empty()) save(outputs);
    report(outputs, graph.inputs.size() == 1 ? paths_ : std::vector<std::string>());
  }

 private:
  void attach_own_labels(std::vector<RunOutput>& outputs, const Graph& graph) const {
    for (RunOutput& output : outputs) {
      const std::size_t classes = output.class_count();
      if (classes < 2) continue;
      output.labels = labels_in_metadata(graph.metadata, classes);
      if (!output.labels && top_ > 0) output.labels = numbered_labels(classes);
    }
  }

  // The file must fit at least one output.
  void attach_label_file(std::vector<RunOutput>& outputs) const {
    const Bytes file = read_file(labels_path_);
    std::string misfit = "no output of the model holds one score for each class";
    bool fitted = false;
    for (RunOutput& output : outputs) {
      if (output.class_count() == 0) continue;
      try {
        output.labels = parse_labels(as_text(file.span()), output.class_count());
        fitted = true;
      } catch (const Error& error) {
        misfit = error.what();
      }
    }
    require(fitted, printable(labels_path_), ": ", misfit);
  }

  void save(std::vector<RunOutput>& outputs) const {
    make_folders(folder_);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].file = text(folder_, folder_.ends_with('/') ? "" : "/", "output_", i, ".npy");
      save_npy(outputs[i].file, outputs[i].codes());
    }
  }

  void report(const std::vector<RunOutput>& outputs,
              const std::vector<std::string>& row_names) const {
    const int top = top_ > 0 ? top_ : 5;
    Json::List list;
    for (const RunOutput& output : outputs) {
      json_ ? list.push_back(output.as_json(top)) : output.print(top, row_names);
    }
    if (json_) print_json(Json::object({{"outputs", Json::list(list)}}));
  }

  ModelArgument model_;
  SettingsArguments settings_;
  InputReader reader_;
  std::vector<std::string> paths_;
  std::string folder_;
  std::string labels_path_;
  int top_ = 0;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace kvant::core::command
