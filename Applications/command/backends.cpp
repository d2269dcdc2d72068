#include "Applications/command/command_list.h"
#include "Applications/command/common_options.h"
#include "Applications/command/report.h"
#include "runtime/backend_list.h"

namespace kvant::core::command {
namespace {

class BackendsCommand final : public Command {
 public:
  Usage usage() override {
    return {"backends",
            "List the backends, and what each would run on",
            "kvant backends --isa avx2",
            {settings_.options(), json_option(json_)}};
  }

  void run() override {
    const Settings settings = settings_.settings();
    // Fails as `run` would if these settings cannot be met.
    choose_backends(settings, {}, std::make_shared<WeightCache>());
    Table rows;
    Json::List entries;
    for (const BackendStatus& status : list_backends(settings)) {
      rows.push_back({status.name, status.available ? "available" : "unavailable", status.detail});
      entries.push_back(Json::object(
          {{"name", status.name}, {"available", status.available}, {"detail", status.detail}}));
    }
    json_ ? print_json(Json::object({{"backends", Json::list(entries)}}))
          : print_table(rows, "lll", "");
  }

 private:
  SettingsArguments settings_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_backends_command() { return std::make_unique<BackendsCommand>(); }

}  // namespace kvant::core::command
