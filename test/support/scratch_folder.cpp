#include "test/support/scratch_folder.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "serialization/files.h"

namespace kvant::core::testing {

ScratchFolder::ScratchFolder()
    : root_(std::filesystem::temp_directory_path() / "kvant-test-XXXXXX") {
  require(mkdtemp(root_.data()) != nullptr, "cannot make ", root_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

std::string ScratchFolder::write(const std::string& name, std::string_view content) const {
  write_file(path(name), {bytes_in(content)});
  return path(name);
}

std::string ScratchFolder::read(const std::string& name) const {
  return std::string(as_text(read_file(path(name)).span()));
}

std::vector<std::string> ScratchFolder::names() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(root_)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace kvant::core::testing
