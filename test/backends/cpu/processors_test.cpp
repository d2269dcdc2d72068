#include "backends/cpu/threading/processors.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "backends/cpu/cpu_backend.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

// The files in which Linux describes a machine.
class DescribedMachine {
 public:
  explicit DescribedMachine(const std::vector<int>& capacities) {
    for (const int capacity : capacities) {
      if (capacity > 0) describe(all_.size(), "cpu_capacity", text(capacity));
      all_.push_back(static_cast<int>(all_.size()));
    }
  }

  void write(const std::string& name, const std::string& line) const {
    for (auto end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
      mkdir(folder_.path(name.substr(0, end)).c_str(), 0700);
    folder_.write(name, line + "\n");
  }
  void describe(std::size_t processor, const char* name, const std::string& line) const {
    write(text("sys/devices/system/cpu/cpu", processor, "/", name), line);
  }

  std::string choice(int threads, const std::vector<int>& allowed = {}) const {
    const auto chosen =
        cpu::choose_processors(threads, allowed.empty() ? all_ : allowed, folder_.path());
    std::string words = text(chosen.count, chosen.uneven ? " uneven" : " even");
    for (const int processor : chosen.preferred) words += text(" ", processor);
    return words;
  }

 private:
  ScratchFolder folder_;
  std::vector<int> all_;
};

TEST(Processors, EqualOrUnratedCoresAreAllUsed) {
  EXPECT_EQ(DescribedMachine({1024, 1024, 1024, 1024}).choice(0), "4 even");
  EXPECT_EQ(DescribedMachine({0, 0, 0}).choice(0), "3 even");
  EXPECT_EQ(DescribedMachine({400, 1024, 0}).choice(0), "3 even");
}

TEST(Processors, LittleCoresAreLeftOutUnlessThreadsNeedThem) {
  const DescribedMachine board({410, 410, 410, 410, 860, 860, 1024});
  EXPECT_EQ(board.choice(0), "3 uneven 4 5 6");
  EXPECT_EQ(board.choice(2), "2 uneven 4 5 6");
  EXPECT_EQ(board.choice(7), "7 uneven");
  EXPECT_EQ(board.choice(0, {0, 1, 2}), "3 even");
  EXPECT_EQ(board.choice(0, {0, 1, 5}), "1 uneven 5");
}

TEST(Processors, SiblingsAndQuotasLimitOnlyTheDefault) {
  const DescribedMachine server({0, 0, 0, 0, 0, 0});
  for (std::size_t i = 0; i < 6; ++i)
    server.describe(i, "topology/thread_siblings_list", text(i % 3, ",", i % 3 + 3));
  EXPECT_EQ(server.choice(0), "3 even");
  server.write("proc/self/cgroup", "0::/slice/app");
  server.write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 none rw");
  server.write("sys/fs/cgroup/slice/app/cpu.max", "max 100000");
  server.write("sys/fs/cgroup/slice/cpu.max", "150000 100000");
  EXPECT_EQ(server.choice(0), "2 even");
  EXPECT_EQ(server.choice(5), "5 even");
}

TEST(Processors, Version1QuotasCountAtEveryLevel) {
  const DescribedMachine server(std::vector(8, 0));
  server.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/slice/app\n0::/slice/app");
  std::string mounts;
  for (int i = 0; i < 200; ++i) mounts += text(i, " 1 8:1 / /mnt/", i, " rw - ext4 /dev/sda1 rw\n");
  server.write("proc/self/mountinfo",
               mounts +
                   "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                   "32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct");
  const auto set_quota = [&](const char* group, const char* quota) {
    server.write(text("sys/fs/cgroup/cpu,cpuacct", group, "/cpu.cfs_quota_us"), quota);
    server.write(text("sys/fs/cgroup/cpu,cpuacct", group, "/cpu.cfs_period_us"), "50000");
    return server.choice(0);
  };
  EXPECT_EQ(set_quota("/slice/app", "-1"), "8 even");
  EXPECT_EQ(set_quota("/other", "50000"), "8 even");
  EXPECT_EQ(set_quota("", "300000"), "6 even");
  EXPECT_EQ(set_quota("/slice/app", "200000"), "4 even");
  EXPECT_EQ(set_quota("/slice", "110000"), "3 even");
}

TEST(Processors, QuotasAreFoundWhereAContainerMountsOnlyItsOwnGroup) {
  for (const bool is_v2 : {false, true}) {
    const DescribedMachine server(std::vector(8, 0));
    server.write("proc/self/cgroup", text(is_v2 ? "0:" : "3:cpu", ":/pods/a\\x2db/app"));
    const char* type = is_v2 ? " rw - cgroup2 none rw\n" : " rw - cgroup none rw,cpu\n";
    server.write("proc/self/mountinfo", text("8 1 0:28 /pods/a /neighbour", type,
                                             "9 1 0:28 /pods/a\\134x2db /my\\040groups", type));
    const auto set_quota = [&](const char* folder, const char* quota) {
      server.write(text(folder, is_v2 ? "/cpu.max" : "/cpu.cfs_quota_us"),
                   text(quota, is_v2 ? " 100000" : ""));
      server.write(text(folder, "/cpu.cfs_period_us"), "100000");
      return server.choice(0);
    };
    EXPECT_EQ(set_quota("neighbour", "100000"), "8 even");
    EXPECT_EQ(set_quota("my groups", "500000"), "5 even");
    EXPECT_EQ(set_quota("my groups/app", "200000"), "2 even");
  }
}

// Of 60 rows, those that one of two threads does if it is held up in its first piece.
std::int64_t rows_of_a_held_up_thread(bool uneven_cores, double cycles) {
  CpuBackend backend(BackendOptions{{}, 2});
  backend.context().uneven_cores = uneven_cores;
  const cpu::ParallelFor parallel(backend.context(), cycles);
  constexpr std::int64_t rows = 60;
  const std::int64_t piece = parallel.piece(rows, rows);
  std::atomic<std::int64_t> done[2] = {};
  std::atomic<int> slow_thread = -1;
  parallel.run_pieces(rows, piece, [&](std::int64_t /*first*/, std::int64_t length, int thread) {
    done[thread] += length;
    // The thread that starts first stalls until there is nothing left.
    if (int nobody = -1; !slow_thread.compare_exchange_strong(nobody, thread)) return;
    for (int waits = 0; done[0] + done[1] < rows && waits < 20'000; ++waits)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  EXPECT_EQ(done[0] + done[1], rows);
  return done[slow_thread];
}

TEST(Processors, OthersTakeOverTheShareOfAThreadThatIsHeldUp) {
  EXPECT_EQ(rows_of_a_held_up_thread(false, 2e4), 30);
  EXPECT_EQ(rows_of_a_held_up_thread(true, 2e4), 10);
  EXPECT_EQ(rows_of_a_held_up_thread(false, 1.3e5), 10);
}

}  // namespace
}  // namespace kvant::core::testing
