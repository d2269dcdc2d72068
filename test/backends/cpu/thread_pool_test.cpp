#include "backends/cpu/threading/thread_pool.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "runtime/settings.h"
#include "test/support/running.h"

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

TEST(ThreadPool, IsSharedByThoseWhoAskForTheSameUntilTheLastLeaves) {
  auto first = cpu::ThreadPool::shared(5, {});
  const auto other = cpu::ThreadPool::shared(5, {0});
  EXPECT_EQ(cpu::ThreadPool::shared(5, {}), first);
  EXPECT_NE(other, first);
  EXPECT_NE(cpu::ThreadPool::shared(6, {}), first);
  first->start();
  first.reset();
  EXPECT_FALSE(cpu::ThreadPool::shared(5, {})->is_started());
  EXPECT_EQ(cpu::ThreadPool::shared(5, {0}), other);

  CpuBackend camera({});
  CpuBackend speech({});
  const int threads = camera.context().pool->threads();
  EXPECT_EQ(camera.context().pool == speech.context().pool, threads > 1);
  EXPECT_NE(camera.context().pool, CpuBackend({.threads = threads}).context().pool);
}

TEST(ThreadPool, LeavesACoreToEachOtherRun) {
  cpu::ThreadPool pool(4);
  pool.start();
  for (int runs = 1; runs < 4; ++runs) {
    pool.begin_run();
    ASSERT_TRUE(pool.try_lock());
    EXPECT_FALSE(pool.try_lock());
    // Workers of the last job may still be looking for more.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::vector<int> threads(40);
    pool.run(40, [&](std::int64_t index, int thread) {
      threads[index] = thread;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
    pool.unlock();
    EXPECT_LE(std::ranges::max(threads), 4 - runs);
  }
  pool.begin_run();
  EXPECT_FALSE(pool.try_lock());
}

TEST(ThreadPool, RunsEachTaskOnceForCallersAtOnce) {
  const auto call = [] {
    for (int round = 0; round < 20; ++round) {
      cpu::Context context{.pool = cpu::ThreadPool::shared(4, {})};
      const cpu::ParallelFor parallel(context, 1e9);
      context.pool->begin_run();
      for (std::int64_t count = 0; count < 60; ++count) {
        std::vector<int> runs(count);
        parallel.run(count, [&](std::int64_t index, int /*thread*/) { ++runs[index]; });
        EXPECT_EQ(runs, std::vector<int>(count, 1));
      }
      context.pool->end_run();
    }
  };
  const std::jthread second(call);
  const std::jthread third(call);
  call();
}

TEST(Cores, ARunTakesPlaceOnThoseThatAreNamed) {
  EXPECT_EQ(parse_cores("7, 2 - 4,3"), (std::vector{2, 3, 4, 7}));
  for (const char* list : {"4-2", "1,,2", "-1", "1-", "big", "1024"})
    EXPECT_TRUE(fails_with([&] { parse_cores(list); }, "whole number")) << list;
  EXPECT_TRUE(fails_with([] { cpu::usable_processors(0, {1023}); }, "may not use core 1023"));

  const auto allowed = [] {
    cpu_set_t set{};
    sched_getaffinity(0, sizeof set, &set);
    return CPU_COUNT(&set);
  };
  const int before = allowed();
  const int core = sched_getcpu();
  CpuBackend backend({.cores = {core}});
  EXPECT_EQ(backend.context().pool->threads(), 1);
  backend.begin_run();
  EXPECT_EQ(allowed(), 1);
  backend.end_run();
  EXPECT_EQ(allowed(), before);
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
