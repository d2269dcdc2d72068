#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

namespace kvant::core::cpu {

// Shares numbered tasks between the calling thread and its own workers.
//
// Each thread starts on its own contiguous share, so that a layer finds the rows of the one before
// in its own cache, and then takes tasks from the ends of the others'. Nobody waits for a worker
// that is asleep or slow to start. Workers spin between the jobs of a run,
// and sleep soon after `rest`. No job waits for a lock, so in the child of a fork the caller simply
// does all the tasks, until `start` is called again.
//
// Several runners may use one pool. It takes one job at a time, and leaves a core to each other
// run.
class ThreadPool : public std::enable_shared_from_this<ThreadPool> {
 public:
  // No smaller job is ever worth sharing, and any larger one is.
  static constexpr float least_shared_size = 1.0F / 6;
  static constexpr float surely_shared_size = 5;

  enum class Count : std::uint8_t { exactly, up_to };

  // `threads` counts the caller. If `processors` is not empty, workers stay on those.
  explicit ThreadPool(int threads, std::vector<int> processors = {}, Count count = Count::exactly);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // The process's one pool of up to so many threads on these processors. It ends with its last
  // user.
  static std::shared_ptr<ThreadPool> shared(int threads, const std::vector<int>& processors);

  int threads() const { return static_cast<int>(shares_.size()); }
  // Fewer than `threads` if the system has refused some; the others then take their shares.
  int usable_threads() const { return threads() - refused_; }
  // Starts the workers, unless they have been. A refusal is an error only for an exact count.
  void start();
  bool is_started() const { return is_started_; }
  void begin_run() { runs_.fetch_add(1, std::memory_order_relaxed); }
  void end_run() {
    if (runs_.fetch_sub(1, std::memory_order_relaxed) == 1) rest();
  }
  // Around `should_share` and `run`. Fails if another job is under way, or no core is to spare.
  bool try_lock() {
    return engaged_threads() > 1 && !has_job_.load(std::memory_order_relaxed) &&
           !has_job_.exchange(true, std::memory_order_acquire);
  }
  void unlock() { has_job_.store(false, std::memory_order_release); }
  // Whether the next job will end sooner if it is shared. A `size` of 1 just repays that between
  // cores at a usual distance. The real distance differs severalfold within one machine, and a
  // hypervisor changes it at will, so a few jobs are shared only to time their way to a worker.
  bool should_share(float size);
  // Says that no job is coming soon.
  void rest() {
    if (in_run_.load(std::memory_order_relaxed)) in_run_.store(false, std::memory_order_relaxed);
  }

  // Calls `task(index, thread)` for each index below `count`, and returns when all are done.
  // Tasks must not throw.
  template <class Task>
  void run(std::int64_t count, const Task& task) {
    run_erased(count, &task, [](const void* context, std::int64_t index, int thread) {
      (*static_cast<const Task*>(context))(index, thread);
    });
  }

 private:
  using Call = void (*)(const void* context, std::int64_t index, int thread);
  using Clock = std::chrono::steady_clock;
  // Two lines, since processors fetch them in pairs.
  static constexpr std::size_t apart = 128;

  // A thread that has taken a task from `range` may read the job beside it.
  struct alignas(apart) Share {
    std::atomic<std::uint64_t> range{0};  // the next task in the low half, the end in the high half
    Call call = nullptr;
    const void* context = nullptr;
    Clock::time_point posted;  // if the job is timed
  };

  void run_erased(std::int64_t count, const void* context, Call call);
  std::int64_t drain(int thread);
  void note_handover(Clock::duration time);
  bool has_work(int thread) const;
  bool wait_for_work(int thread);
  int engaged_threads() const {
    return threads() - std::clamp(runs_.load(std::memory_order_relaxed) - 1, 0, threads() - 1);
  }
  void wake(std::uint32_t sleepers);
  void work();
  void forget_parents_workers();

  std::vector<Share> shares_;
  std::vector<int> processors_;
  Count count_;
  std::vector<pthread_t> workers_;
  std::atomic<int> refused_{0};
  std::atomic<bool> is_started_{false};
  ThreadPool* next_shared_ = nullptr;
  pid_t process_ = 0;  // that the workers belong to
  std::atomic<int> numbered_workers_{0};
  alignas(apart) std::uint64_t expected_from_workers_ = 0;
  int jobs_until_timing_ = 1;
  std::atomic<bool> has_job_{false};
  alignas(apart) std::atomic<int> runs_{0};
  alignas(apart) std::atomic<std::uint64_t> done_by_workers_{0};
  alignas(apart) std::atomic<bool> in_run_{false};
  std::chrono::duration<float> usual_handover_{};  // only the first worker uses it
  std::atomic<float> distance_{1};                 // the time of a handover, over the usual
  std::atomic<bool> stopping_{false};
  std::atomic<std::uint32_t> sleepers_{0};  // a bit for each worker; the last ones share one
  std::atomic<std::uint32_t> wakeups_{0};   // the futex that workers sleep on
};

}  // namespace kvant::core::cpu
