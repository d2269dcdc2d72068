#pragma once

#include <string>
#include <vector>

namespace kvant::core::cpu {

// The processors that this process can keep busy.
struct Processors {
  int count = 1;
  // Where workers should stay; empty if anywhere will do.
  std::vector<int> preferred;
};

// Counts the cores of the thread's affinity mask, one thread for each, within any cgroup quota.
// `root` is put before /sys and /proc, for tests.
Processors usable_processors(const std::string& root = {});

// Bytes of one core's caches, or cautious guesses where the system does not say.
struct Caches {
  std::int64_t level1 = 0;
  std::int64_t level2 = 0;
};
Caches core_caches();

}  // namespace kvant::core::cpu
