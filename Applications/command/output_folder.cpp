#include "Applications/command/output_folder.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "serialization/permissions.h"
#include "serialization/saving.h"

namespace kvant::core::command {
namespace {

constexpr std::string_view output_prefix = "output_";

std::string output_name(std::size_t index) { return text(output_prefix, index, ".npy"); }

// Spelt just as `run` spells it: output_01.npy is somebody else's.
bool is_output_name(const std::string& name) {
  return name.starts_with(output_prefix) &&
         name == output_name(std::strtoul(&name[output_prefix.size()], nullptr, 10));
}

void make_folders(const std::string& path) {
  for (std::size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
    if (mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) {
      fail(Fault::io, printable(path), ": cannot make the folder: ", std::strerror(errno));
    }
  }
}

}  // namespace

OutputFolder::OutputFolder(std::string path) : path_(std::move(path)) {
  namespace fs = std::filesystem;
  if (path_.empty()) return;
  if (!path_.ends_with('/')) path_ += '/';
  // In "new/../old", the folder that exists is reached through one that is yet to be made.
  std::error_code fault;
  if (!fs::exists(path_, fault) && path_.find("/../") != std::string::npos) make_folders(path_);
  if (!fs::is_directory(path_, fault)) return;
  for (fs::directory_iterator entry(path_, fault); !fault && entry != fs::end(entry);
       entry.increment(fault)) {
    const std::string name = entry->path().filename();
    if (is_output_name(name)) earlier_.push_back(path_ + name);
  }
  if (fault) fail(Fault::io, printable(path_), ": cannot list the folder: ", fault.message());
}

std::string OutputFolder::file(std::size_t index) const {
  return path_.empty() ? "" : path_ + output_name(index);
}

void OutputFolder::prepare(std::size_t output_count) {
  if (path_.empty()) return;
  make_folders(path_);
  stale_ = earlier_;
  for (std::size_t index = 0; index < output_count; ++index) {
    check_writable(file(index));
    std::erase(stale_, file(index));
  }
  // A link goes, and what it points at stays. So do folders, pipes and devices.
  std::erase_if(stale_, [](const std::string& path) {
    struct stat facts = {};
    if (lstat(path.c_str(), &facts) != 0) return true;
    if (!S_ISREG(facts.st_mode)) return !S_ISLNK(facts.st_mode);
    within([&] { refuse_read_only(path, facts); }, printable(path), ", left by an earlier run");
    return false;
  });
  // An output that is a link to one of these would go with it.
  for (std::size_t index = 0; index < output_count; ++index) {
    std::error_code fault;
    if (!std::filesystem::is_symlink(file(index), fault)) continue;
    for (const std::string& path : stale_) {
      require(!std::filesystem::equivalent(path, file(index), fault), printable(file(index)),
              ": it is the same file as ", printable(path), ", which an earlier run left");
    }
  }
}

void OutputFolder::remove_stale_files() const {
  for (const std::string& path : stale_) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) {
      fail(Fault::io, printable(path), ": cannot remove it: ", std::strerror(errno));
    }
  }
}

}  // namespace kvant::core::command
