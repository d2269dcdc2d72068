#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvant::core::testing {

// A new folder, which goes with all that is in it when the object does.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path(const std::string& name = {}) const { return root_ + "/" + name; }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const;
  std::string read(const std::string& name) const;
  std::vector<std::string> names() const;  // sorted

 private:
  std::string root_;
};

}  // namespace kvant::core::testing
