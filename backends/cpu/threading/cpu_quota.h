#pragma once

#include <cstdint>
#include <string>

namespace kvant::core::cpu {

// The tightest CPU quota, in processors, of the process's cgroups and their ancestors, in v1 and
// v2. INT_MAX if there is none. `root` is put before /sys and /proc, for tests.
std::int64_t cpu_quota(const std::string& root);

}  // namespace kvant::core::cpu
