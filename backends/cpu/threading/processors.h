#pragma once

#include <sched.h>

#include <cstdint>
#include <string>
#include <vector>

namespace kvant::core::cpu {

// A file in /sys or /proc; empty if there is none.
std::string read_system_file(const std::string& path);
// 0 if there is none.
std::int64_t leading_number(std::string_view words);

// The processors that this process can keep busy.
struct Processors {
  int count = 1;
  // Where workers should stay; empty if anywhere will do.
  std::vector<int> preferred;
  // Some thread may find itself on a slow core.
  bool uneven = false;
};

// With `threads` at 0, one thread for each fast core of `allowed`, within any cgroup quota.
// `root` is put before /sys and /proc, for tests.
Processors choose_processors(int threads, const std::vector<int>& allowed, const std::string& root);
// The same, among the named ones, or else those of the calling thread's affinity mask.
Processors usable_processors(int threads, const std::vector<int>& named = {});

// Only a hint: if it is refused, or there are none, the calling thread runs anywhere.
void stay_on(const std::vector<int>& processors);

// Keeps the calling thread on these processors while it lives.
class Visit {
 public:
  explicit Visit(const std::vector<int>& processors);
  ~Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

 private:
  cpu_set_t home_{};
};

// Bytes of one core's caches, or cautious guesses where the system does not say.
struct Caches {
  std::int64_t level1 = 0;
  std::int64_t level2 = 0;
};
Caches core_caches();

}  // namespace kvant::core::cpu
