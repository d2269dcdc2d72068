#include "backends/cpu/processors.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <set>

#include "tensor/error.h"
#include "tensor/shape.h"

namespace kvant::core::cpu {
namespace {

// The start of a small system file; empty if there is none.
std::string read_system_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 4096> content{};
  const ssize_t size = read(file, content.data(), content.size());
  close(file);
  return {content.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::int64_t leading_number(std::string_view words) {
  std::int64_t number = 0;
  std::from_chars(words.data(), words.data() + words.size(), number);
  return number;
}

std::int64_t quota_in_processors(std::int64_t quota, std::int64_t period) {
  return quota > 0 && period > 0 ? divide_up(quota, period) : INT_MAX;
}

// The tightest quota on the way from the process's cgroup up to the root.
std::int64_t cgroup_limit(const std::string& root) {
  const std::string mount = root + "/sys/fs/cgroup";
  std::int64_t limit =
      quota_in_processors(leading_number(read_system_file(mount + "/cpu/cpu.cfs_quota_us")),
                          leading_number(read_system_file(mount + "/cpu/cpu.cfs_period_us")));
  const std::string groups = "\n" + read_system_file(root + "/proc/self/cgroup");
  const std::size_t unified = groups.find("\n0::");
  if (unified == std::string::npos) return limit;
  std::string group = groups.substr(unified + 4, groups.find('\n', unified + 1) - unified - 4);
  for (;; group.resize(group.rfind('/'))) {
    const std::string words = read_system_file(mount + group + "/cpu.max");
    limit = std::min(limit, quota_in_processors(leading_number(words),
                                                leading_number(words.substr(words.find(' ') + 1))));
    if (group.find('/') == std::string::npos) return limit;
  }
}

}  // namespace

Processors usable_processors(const std::string& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  // Two threads of one core share its multipliers, so the second gains nothing.
  std::set<std::string> cores;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (!CPU_ISSET(processor, &allowed)) continue;
    const std::string siblings = read_system_file(
        text(root, "/sys/devices/system/cpu/cpu", processor, "/topology/thread_siblings_list"));
    cores.insert(siblings.empty() ? text(processor) : siblings);
  }
  return {.count =
              static_cast<int>(std::clamp<std::int64_t>(std::ssize(cores), 1, cgroup_limit(root)))};
}

Caches core_caches() {
  static const Caches caches = [] {
    const auto size = [](int index, std::int64_t guess, std::int64_t most) {
      const std::int64_t kilobytes = leading_number(
          read_system_file(text("/sys/devices/system/cpu/cpu0/cache/index", index, "/size")));
      return std::clamp(kilobytes, guess, most) << 10;
    };
    // A larger second level is shared between cores.
    return Caches{size(0, 32, 64), size(2, 256, 1024)};
  }();
  return caches;
}

}  // namespace kvant::core::cpu
