#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/report.h"
#include "serialization/kvant/model_file.h"

namespace kvant::core::command {
namespace {

class ConvertCommand final : public Command {
 public:
  Usage usage() override {
    return {"convert",
            "Save a model as a .kvant file, which has checksums and needs no importer",
            "kvant convert model.onnx --output model.kvant",
            {model_.options(),
             {{"-o,--output", &output_, "The file to write", "FILE", true}},
             json_option(json_)}};
  }

  void run() override {
    const auto model = model_.load();
    const std::int64_t bytes = save_model(output_, model->graph());
    const std::size_t layers = model->graph().nodes.size();
    if (json_) {
      print_json(Json::object({{"output", output_}, {"layers", layers}, {"bytes", bytes}}));
    } else {
      say(printable(output_), ": ", layers, " layer(s), ",
          with_prefix(static_cast<double>(bytes), "B"));
    }
  }

 private:
  ModelArgument model_;
  std::string output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace kvant::core::command
