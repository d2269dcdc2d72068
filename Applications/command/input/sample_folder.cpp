#include "Applications/command/input/sample_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "Applications/command/report.h"
#include "serialization/ini/words.h"

namespace kvant::core::command {
namespace {

namespace fs = std::filesystem;

bool has_sample_ending(const fs::path& path) {
  constexpr std::string_view endings[] = {".npy", ".npz",  ".jpg", ".jpeg", ".jfif", ".png",
                                          ".bmp", ".webp", ".wav", ".flac", ".ogg",  ".opus",
                                          ".mp3", ".aiff", ".aif", ".caf",  ".au"};
  return std::ranges::count(endings, ini::lowercase(path.extension().string())) > 0;
}

std::string some_of(const std::set<std::string>& paths) {
  constexpr std::size_t most_shown = 3;
  std::string shown;
  auto path = paths.begin();
  for (std::size_t i = 0; i < most_shown && path != paths.end(); ++i, ++path) {
    shown += text(i > 0 ? ", " : "", printable(*path));
  }
  return path == paths.end() ? shown : text(shown, " and ", paths.size() - most_shown, " more");
}

}  // namespace

std::vector<std::string> sample_paths(const std::string& path) {
  std::error_code fault;
  if (!fs::is_directory(path, fault)) return {path};
  std::set<std::string> samples;
  std::set<std::string> left_out;
  // In order, so that a folder with two names is read under the same one everywhere.
  std::set<fs::path> waiting = {path};
  std::set<fs::path> seen;
  while (!waiting.empty()) {
    const fs::path folder = waiting.extract(waiting.begin()).value();
    if (!seen.insert(fs::canonical(folder)).second) continue;
    const fs::directory_iterator entries(folder, fault);
    if (fault) fail(Fault::io, printable(folder.native()), ": cannot list it: ", fault.message());
    for (const fs::directory_entry& entry : entries) {
      if (entry.path().filename().native().starts_with('.')) continue;
      if (entry.is_directory(fault)) {
        waiting.insert(entry.path());
      } else {
        const bool is_sample = entry.is_regular_file(fault) && has_sample_ending(entry.path());
        (is_sample ? samples : left_out).insert(entry.path().native());
      }
    }
  }
  if (!left_out.empty()) {
    warn("left out ", left_out.size(),
         " file(s) that are not arrays, pictures or sounds: ", some_of(left_out));
  }
  require(!samples.empty(), printable(path),
          ": the folder has no samples; expected files such as .npy, .npz, .jpg, .png or .wav");
  return {samples.begin(), samples.end()};
}

}  // namespace kvant::core::command
