#pragma once

#include "Applications/command/command.h"
#include "runtime/load.h"
#include "runtime/runner.h"

namespace kvant::core::command {

// The MODEL argument, and how to load it.
struct ModelArgument {
  std::string path;
  LoadOptions load_options;
  int memory_limit_mib = 0;
  std::string entry_name;

  Options options();
  Option entry_option();
  Option memory_limit_option();
  std::uint64_t memory_limit() const { return static_cast<std::uint64_t>(memory_limit_mib) << 20; }
  std::shared_ptr<const Model> load() const;
  // The one that --entry names, or else the default.
  std::size_t entry_of(const Model& model) const;
};

// --backend, --threads, --cores, --isa, --no-blas and --seed.
class SettingsArguments {
 public:
  Options options();
  Settings settings() const;

 private:
  Settings settings_;
  bool no_blas_ = false;
  std::string seed_;
};

Options json_option(bool& json);

}  // namespace kvant::core::command
