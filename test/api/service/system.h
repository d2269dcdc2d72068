#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

// The system as the library sees it in these tests: it counts what is taken, and fails on demand.
namespace kvant::core::testing {

// While it lives, request number `first` for memory (`new` or `mmap`) fails, and if the shortage
// `lasts`, so do all after it.
class MemoryShortage {
 public:
  MemoryShortage(std::int64_t first, bool lasts);
  ~MemoryShortage();
  static bool was_felt();
};

// While it lives, `hook` is told the name of each call that starts a thread or works on a file, and
// returns 0, or an errno for the call to fail with. Reads and writes take at most 1000 bytes.
class SystemCallHook {
 public:
  explicit SystemCallHook(std::function<int(std::string_view)> hook);
  ~SystemCallHook();
};

struct Holdings {
  std::int64_t blocks = 0;  // from `new` and `mmap`
  std::int64_t descriptors = 0;
  std::int64_t threads = 0;
  std::int64_t resident_bytes = 0;  // of data in use
};

std::int64_t held_blocks();
Holdings holdings();
// Resident memory may be up by a megabyte; the rest must be the same.
::testing::AssertionResult holds_no_more_than(const Holdings& before);

// Runs `action` in a child process, which is killed if it hangs. Returns its wait status: 0 if no
// assertion failed.
int in_child(const std::function<void()>& action);

}  // namespace kvant::core::testing
