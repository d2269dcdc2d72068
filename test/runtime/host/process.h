#pragma once

#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>

namespace kvant::core::testing {

// Runs `action` in a child, which then exits as a program does. No assertion in it may fail, those
// in its exit handlers included, and it must neither crash nor hang.
inline void in_own_process(const std::function<void()>& action) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    mallopt(M_PERTURB, 0x5a);
    std::atexit([] {
      std::fflush(nullptr);
      if (::testing::Test::HasFailure()) _exit(1);
    });
    action();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0) << "the child's wait status";
}

// Runs `action` after the destructors of all static objects that are made from now on.
inline void at_exit(std::function<void()> action) {
  on_exit(
      [](int /*status*/, void* pointer) {
        (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(pointer)))();
      },
      new std::function(std::move(action)));
}

inline std::int64_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

}  // namespace kvant::core::testing
