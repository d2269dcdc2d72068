#include <fcntl.h>

#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/output_guard.h"
#include "Applications/command/report.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/kvant/model_file.h"
#include "serialization/open_file.h"

namespace kvant::core::command {
namespace {

bool is_kvant_file(const std::string& path) {
  // A pipe would lose what is read here.
  if (struct stat facts = {}; stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return false;
  }
  const OpenFile file(path, O_RDONLY);
  const Bytes start = Bytes::allocate(4096);
  return file.is_open() &&
         looks_like_tensor_file(start.slice(0, file.fill(start.data(), start.size())));
}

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
    const EntryGraphs entries = load_guarded()->lowered_entries();
    const std::int64_t bytes = save_model(output_, entries);
    std::size_t layers = 0;
    for (const EntryGraph& entry : entries) layers += entry.graph.nodes.size();
    if (json_) {
      return print_json(Json::object({{"output", output_},
                                      {"layers", layers},
                                      {"bytes", bytes},
                                      {"entries", entries.size()},
                                      {"refused_entries", refused_entries_as_json(entries)}}));
    }
    say(printable(output_), ": ", entries.size() > 1 ? text(entries.size(), " entries, ") : "",
        layers, " layer(s), ", with_prefix(static_cast<double>(bytes), "B"));
    say_refused_entries(entries);
  }

 private:
  // A .kvant file refers to no other, and loses nothing by being written over itself.
  std::shared_ptr<const Model> load_guarded() const {
    {
      const OutputGuard guard = OutputGuard::for_model(output_);
      if (!is_kvant_file(model_.path)) return model_.load();
    }
    return model_.load();
  }

  ModelArgument model_;
  std::string output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace kvant::core::command
