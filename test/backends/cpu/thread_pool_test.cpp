#include "backends/cpu/threading/thread_pool.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"

namespace kvant::core::testing {
namespace {

TEST(ThreadPool, RunsEachTaskOnce) {
  cpu::ThreadPool pool(4);
  pool.start();
  for (std::int64_t count = 0; count < 300; ++count) {
    std::vector<int> runs(count);
    pool.run(count, [&](std::int64_t index, int /*thread*/) { ++runs[index]; });
    ASSERT_EQ(runs, std::vector<int>(count, 1));
  }
}

TEST(ThreadPool, SharesSmallJobsOnlyToTimeThemAndLargeOnesAlways) {
  cpu::ThreadPool pool(2);
  int shared = 0;
  for (int job = 0; job < 1000; ++job) {
    if (!pool.should_share(0)) continue;
    ++shared;
    pool.run(2, [](std::int64_t /*index*/, int /*thread*/) {});
  }
  EXPECT_EQ(shared, 17);
  pool.start();
  for (int job = 0; job < 1000; ++job) {
    ASSERT_TRUE(pool.should_share(cpu::ThreadPool::surely_shared_size));
    pool.run(2, [](std::int64_t /*index*/, int /*thread*/) {});
  }
}

// How often a thread has been switched out, whether it wanted to be or not.
std::string switches_of(pid_t thread) {
  std::ifstream status(text("/proc/self/task/", thread, "/status"));
  std::string found;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State:") || line.find("ctxt_switches") != std::string::npos)
      found += line;
  }
  return found;
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  cpu::ThreadPool pool(2);
  pool.start();
  for (int round = 0; round < 2; ++round) {
    std::atomic<pid_t> worker{0};
    while (worker == 0) {
      pool.run(2, [&](std::int64_t /*index*/, int thread) {
        if (thread == 1) worker = gettid();
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      });
    }
    pool.rest();
    bool asleep = false;
    for (int attempt = 0; attempt < 200 && !asleep; ++attempt) {
      const std::string before = switches_of(worker);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      asleep = before.find("sleeping") != std::string::npos && switches_of(worker) == before;
    }
    EXPECT_TRUE(asleep);
  }
}

}  // namespace
}  // namespace kvant::core::testing
