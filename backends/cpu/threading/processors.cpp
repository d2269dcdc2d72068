#include "backends/cpu/threading/processors.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <set>

#include "backends/cpu/threading/cpu_quota.h"
#include "base/error.h"
#include "tensor/shape.h"

namespace kvant::core::cpu {

std::string read_system_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const auto closer = [](const int* descriptor) { close(*descriptor); };
  const std::unique_ptr<const int, decltype(closer)> owner(&file);
  std::string content;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; (size = read(file, piece.data(), piece.size())) > 0;)
    content.append(piece.data(), size);
  return content;
}

std::int64_t leading_number(std::string_view words) {
  std::int64_t number = 0;
  std::from_chars(words.data(), words.data() + words.size(), number);
  return number;
}

namespace {

std::string read_processor_file(const std::string& root, int processor, std::string_view name) {
  return read_system_file(text(root, "/sys/devices/system/cpu/cpu", processor, "/", name));
}

// Linux rates each core against the fastest. Little cores come out near a half or below, and the
// middle ones of three kinds well above two thirds.
std::vector<int> fast_processors(const std::vector<int>& allowed, const std::string& root) {
  Ints capacities;
  for (const int processor : allowed) {
    capacities.push_back(leading_number(read_processor_file(root, processor, "cpu_capacity")));
    if (capacities.back() <= 0) return allowed;
  }
  const auto best = std::max_element(capacities.begin(), capacities.end());
  std::vector<int> fast;
  for (std::size_t i = 0; i < allowed.size(); ++i) {
    if (capacities[i] >= *best - *best / 3) fast.push_back(allowed[i]);
  }
  return fast;
}

// Two threads of one core share its multipliers, so the second gains nothing.
std::int64_t count_cores(const std::vector<int>& processors, const std::string& root) {
  std::set<std::string> cores;
  for (const int processor : processors) {
    const std::string siblings =
        read_processor_file(root, processor, "topology/thread_siblings_list");
    cores.insert(siblings.empty() ? text(processor) : siblings);
  }
  return std::ssize(cores);
}

}  // namespace

Processors choose_processors(int threads, const std::vector<int>& allowed,
                             const std::string& root) {
  if (threads == 1) return {};
  const std::vector<int> fast = fast_processors(allowed, root);
  Processors chosen{.count = threads, .uneven = fast.size() < allowed.size()};
  if (threads <= 0)
    chosen.count =
        static_cast<int>(std::clamp<std::int64_t>(count_cores(fast, root), 1, cpu_quota(root)));
  if (chosen.uneven && chosen.count <= std::ssize(fast)) chosen.preferred = fast;
  return chosen;
}

Processors usable_processors(int threads, const std::vector<int>& named) {
  if (!named.empty()) {
    const Visit visit(named);
    cpu_set_t granted{};
    sched_getaffinity(0, sizeof granted, &granted);
    for (const int core : named)
      require(CPU_ISSET(core, &granted), "the process may not use core ", core);
    return {threads > 0
                ? threads
                : static_cast<int>(std::min<std::int64_t>(std::ssize(named), cpu_quota({}))),
            named, fast_processors(named, {}).size() < named.size()};
  }
  cpu_set_t mask;
  std::vector<int> allowed;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
      if (CPU_ISSET(processor, &mask)) allowed.push_back(processor);
    }
  }
  return choose_processors(threads, allowed, {});
}

void stay_on(const std::vector<int>& processors) {
  if (processors.empty()) return;
  cpu_set_t set{};
  for (const int processor : processors) CPU_SET(processor, &set);
  sched_setaffinity(0, sizeof set, &set);
}

Visit::Visit(const std::vector<int>& processors) {
  if (sched_getaffinity(0, sizeof home_, &home_) == 0) stay_on(processors);
}

Visit::~Visit() { sched_setaffinity(0, sizeof home_, &home_); }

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
