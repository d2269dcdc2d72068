#pragma once

#include <string>
#include <vector>

#include "serialization/read_watch.h"

namespace kvant::core::command {

// Keeps a command from destroying what it reads. Make it before the first file is read: while it
// lives, `read_file` refuses the outputs under any name.
class OutputGuard {
 public:
  // `outputs` are to be replaced or removed. If one is standard output, reports go elsewhere.
  explicit OutputGuard(const std::vector<std::string>& outputs);
  // For a .kvant file. Also refuses a misleading name, and a file that cannot be written.
  static OutputGuard for_model(const std::string& output);

  // Refuses now the files that are read later or in parts: these, and the samples in these folders.
  void check_inputs(const std::vector<std::string>& paths) const;

 private:
  void check(const struct stat& input) const;
  void check_named(const std::string& input) const;

  std::vector<std::pair<std::string, struct stat>> existing_;
  ReadWatch watch_;
};

}  // namespace kvant::core::command
