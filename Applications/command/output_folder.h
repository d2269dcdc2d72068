#pragma once

#include <string>
#include <vector>

namespace kvant::core::command {

// The folder of `run --output`, which ends up with one output_N.npy for each output and no other.
class OutputFolder {
 public:
  // Changes nothing. An empty path stands for no folder.
  explicit OutputFolder(std::string path);

  std::string file(std::size_t index) const;
  // Those that are there already. Each will be replaced or removed.
  const std::vector<std::string>& earlier_files() const { return earlier_; }

  // Makes the folder, and fails now for a file that could not be replaced or removed.
  void prepare(std::size_t output_count);
  void remove_stale_files() const;

 private:
  std::string path_;  // with a slash at its end
  std::vector<std::string> earlier_;
  std::vector<std::string> stale_;
};

}  // namespace kvant::core::command
