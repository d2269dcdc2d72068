#include "backends/cpu/threading/cpu_quota.h"

#include <algorithm>
#include <charconv>
#include <climits>

#include "backends/cpu/threading/processors.h"
#include "tensor/shape.h"

namespace kvant::core::cpu {
namespace {

// Removes and returns what comes before the first `separator`.
std::string_view take_field(std::string_view& rest, std::string_view separator) {
  const std::string_view field = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), field.size() + separator.size()));
  return field;
}

bool lists_cpu(std::string_view controllers) {
  while (!controllers.empty()) {
    if (take_field(controllers, ",") == "cpu") return true;
  }
  return false;
}

// mountinfo writes spaces and backslashes in octal. The root directory becomes empty.
std::string mounted_path(std::string_view escaped) {
  std::string path(take_field(escaped, "\\"));
  while (escaped.size() >= 3) {
    unsigned char byte = 0;
    const std::string_view digits = escaped.substr(0, 3);
    std::from_chars(digits.data(), digits.data() + digits.size(), byte, 8);
    escaped.remove_prefix(3);
    (path += static_cast<char>(byte)) += take_field(escaped, "\\");
  }
  return path == "/" ? "" : path;
}

std::int64_t quota_of_folder(const std::string& folder, bool is_v2) {
  const std::string words = is_v2 ? read_system_file(folder + "/cpu.max")
                                  : read_system_file(folder + "/cpu.cfs_quota_us") + " " +
                                        read_system_file(folder + "/cpu.cfs_period_us");
  std::string_view rest = words;
  const std::int64_t quota = leading_number(take_field(rest, " "));
  const std::int64_t period = leading_number(rest);
  return quota > 0 && period > 0 ? divide_up(quota, period) : INT_MAX;
}

// Of `group` and its ancestors, as far as mounts show them.
std::int64_t quota_of_group(const std::string& root, std::string_view mounts,
                            const std::string& group, bool is_v2) {
  std::int64_t quota = INT_MAX;
  while (!mounts.empty()) {
    std::string_view filesystem = take_field(mounts, "\n");
    std::string_view mount = take_field(filesystem, " - ");
    if (take_field(filesystem, " ") != (is_v2 ? "cgroup2" : "cgroup")) continue;
    take_field(filesystem, " ");
    if (!is_v2 && !lists_cpu(filesystem)) continue;
    for (int field = 0; field < 3; ++field) take_field(mount, " ");
    // A container's mount may show only its own group, and those below.
    const std::string top = mounted_path(take_field(mount, " "));
    const std::string folder = root + mounted_path(take_field(mount, " "));
    if (!(group + "/").starts_with(top + "/")) continue;
    for (std::string below = group.substr(top.size());; below.resize(below.rfind('/'))) {
      quota = std::min(quota, quota_of_folder(folder + below, is_v2));
      if (below.empty()) break;
    }
  }
  return quota;
}

}  // namespace

std::int64_t cpu_quota(const std::string& root) {
  const std::string groups = read_system_file(root + "/proc/self/cgroup");
  const std::string mounts = read_system_file(root + "/proc/self/mountinfo");
  std::int64_t quota = INT_MAX;
  for (std::string_view rest = groups; !rest.empty();) {
    std::string_view line = take_field(rest, "\n");
    const bool is_v2 = take_field(line, ":") == "0";
    if (lists_cpu(take_field(line, ":")) || is_v2)
      quota = std::min(quota, quota_of_group(root, mounts, std::string(line), is_v2));
  }
  return quota;
}

}  // namespace kvant::core::cpu
