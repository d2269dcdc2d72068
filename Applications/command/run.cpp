#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/inputs.h"
#include "Applications/command/report.h"
#include "serialization/npy/npy.h"

namespace kvant::core::command {
namespace {

// One output over all frames, joined along its first axis. Scalars gain one.
class StackedOutput {
 public:
  void append(const TensorType& type, const void* data) {
    const Tensor frame(type.dtype, type.shape, Bytes::copy_of(data, type.bytes()));
    if (frames_.empty()) quant_ = type.quant;
    frames_.push_back(frame);
  }

  Tensor codes() const {
    const Tensor& first = frames_[0];
    if (frames_.size() == 1) return first;
    const bool scalar = first.shape().rank() == 0;
    std::int64_t rows = 0;
    for (const Tensor& frame : frames_) rows += scalar ? 1 : frame.shape()[0];
    Tensor whole(first.dtype(), scalar ? Shape{rows} : first.shape().with(0, rows));
    std::int64_t filled = 0;
    for (const Tensor& frame : frames_) {
      StridedCopy{{frame.count()}, {1}, {1}, 0, filled}.run(frame.dtype(), frame.data(),
                                                            whole.data());
      filled += frame.count();
    }
    return whole;
  }

 private:
  std::vector<Tensor> frames_;
  QuantParams quant_;
};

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
    return {"run",
            "Run a model on arrays or pictures",
            "kvant run model.onnx input.npy --output results",
            {model_.options(),
             {{"INPUT", &paths_, "One .npy file or picture for each input, in order"},
              {"-o,--output", &folder_, "Write output_0.npy, ... into this folder", "DIR"}},
             reader_.options(),
             settings_.options(),
             json_option(json_)}};
  }

  void run() override {
    Runner runner(model_.load(), settings_.settings());
    const Graph& graph = runner.model().graph();
    const InputFrames frames(reader_.read_all(paths_, graph), graph);
    std::vector<StackedOutput> outputs(graph.outputs.size());
    for (std::int64_t frame = 0; frame < frames.count(); ++frame) {
      frames.feed(runner, frame);
      runner.run();
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        outputs[i].append(runner.output_type(i), runner.output_data(i));
      }
    }
    if (!folder_.empty()) make_folders(folder_);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Tensor codes = outputs[i].codes();
      if (!folder_.empty()) save_npy(text(folder_, "/output_", i, ".npy"), codes);
      say(printable(graph.outputs[i].name), ": ", codes.dtype(), codes.shape());
    }
  }

 private:
  ModelArgument model_;
  SettingsArguments settings_;
  InputReader reader_;
  std::vector<std::string> paths_;
  std::string folder_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace kvant::core::command
