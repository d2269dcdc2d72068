#include "Applications/command/output_guard.h"

#include <filesystem>

#include "Applications/command/report.h"
#include "serialization/saving.h"

namespace kvant::core::command {

OutputGuard::OutputGuard(const std::vector<std::string>& outputs)
    : watch_([this](const struct stat& input) { check(input); }) {
  for (const std::string& path : outputs) {
    struct stat facts = {};
    if (stat(path.c_str(), &facts) != 0) continue;
    keep_reports_out_of(facts);
    if (S_ISREG(facts.st_mode)) existing_.emplace_back(path, facts);
  }
}

OutputGuard OutputGuard::for_model(const std::string& output) {
  refuse_foreign_name(output);
  check_writable(output);
  return OutputGuard({output});
}

void OutputGuard::check_inputs(const std::vector<std::string>& paths) const {
  namespace fs = std::filesystem;
  if (existing_.empty()) return;
  for (const std::string& path : paths) {
    check_named(path);
    // What cannot be listed is left for its reader to report.
    std::error_code fault;
    for (fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied,
                                                fault);
         !fault && entry != fs::end(entry); entry.increment(fault)) {
      // An earlier .kvant file may lie among the samples.
      if (names_foreign_format(entry->path().native())) check_named(entry->path());
    }
  }
}

void OutputGuard::check(const struct stat& input) const {
  for (const auto& [path, facts] : existing_) {
    if (!is_same_file(facts, input)) continue;
    fail(Fault::invalid_argument, "it is an input, and the same file as the output ",
         printable(path), "; choose another --output");
  }
}

void OutputGuard::check_named(const std::string& input) const {
  struct stat facts = {};
  if (stat(input.c_str(), &facts) == 0) within([&] { check(facts); }, printable(input));
}

}  // namespace kvant::core::command
