#include "backends/cpu/threading/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"

namespace kvant::core::cpu {
namespace {

// Between runs that follow each other closely, waking would cost more than spinning.
constexpr std::chrono::microseconds spin_after_run{200};
constexpr std::chrono::microseconds spin_during_run{2000};
constexpr int spins_between_checks = 256;
// A prime, so that it is not the same layer in every run.
constexpr int jobs_between_timings = 61;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__ARM_ARCH) && __ARM_ARCH >= 7
  asm volatile("yield");
#endif
}

// About 700 cycles. Layers are sized in cycles too, so a slow core is not taken for a far one.
std::chrono::duration<float> time_usual_handover() {
  constexpr int multiplications = 233;
  constexpr int repeats = 4;
  auto least = std::chrono::steady_clock::duration::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    for (std::uint32_t i = 0, chain = 3; i < repeats * multiplications; ++i) {
      chain *= chain;
      asm volatile("" : "+r"(chain));
    }
    least = std::min(least, std::chrono::steady_clock::now() - start);
  }
  // A coarse clock may not have moved.
  return std::max<std::chrono::duration<float>>(least / repeats, std::chrono::nanoseconds(100));
}

std::uint64_t first_of(std::uint64_t range) { return range & UINT32_MAX; }
std::uint64_t end_of(std::uint64_t range) { return range >> 32; }

// Workers inherit the mask, so the host's signals never land on them. Faults stay unblocked, or
// they would end the process without reaching the host's crash handler.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
      sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
};

// Only a hint: if it is refused, the worker runs anywhere.
void stay_on(const std::vector<int>& processors) {
  if (processors.empty()) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int processor : processors) CPU_SET(processor, &set);
  sched_setaffinity(0, sizeof set, &set);
}

}  // namespace

ThreadPool::ThreadPool(int threads, std::vector<int> processors, Count count)
    : shares_(threads), processors_(std::move(processors)), count_(count) {}

ThreadPool::~ThreadPool() {
  if (workers_.empty()) return;
  forget_parents_workers();
  stopping_ = true;
  wake_sleepers();
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
}

void ThreadPool::forget_parents_workers() {
  const pid_t process = getpid();
  if (std::exchange(process_, process) == process) return;
  workers_.clear();
  numbered_workers_ = 0;
}

void ThreadPool::start() {
  forget_parents_workers();
  if (std::ssize(workers_) + 1 == threads()) return;
  workers_.reserve(threads());
  const auto enter = [](void* pool) -> void* {
    static_cast<ThreadPool*>(pool)->work();
    return nullptr;
  };
  const BlockedSignals blocked;
  while (std::ssize(workers_) + 1 < threads()) {
    pthread_t worker{};
    if (pthread_create(&worker, nullptr, enter, this) != 0) {
      if (count_ == Count::up_to) break;
      fail(Fault::limit, "the system cannot start ", threads(), " threads; ask for fewer");
    }
    workers_.push_back(worker);
  }
  refused_ = threads() - 1 - static_cast<int>(workers_.size());
}

void ThreadPool::wake_sleepers() {
  has_sleepers_ = false;
  ++wakeups_;
  syscall(SYS_futex, &wakeups_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

bool ThreadPool::should_share(float size) {
  if (has_sleepers_.load(std::memory_order_relaxed)) return size >= 1;
  // The job's data crosses over too, and far cores have less bandwidth as well as more delay.
  const float distance = distance_.load(std::memory_order_relaxed);
  return --jobs_until_timing_ <= 0 || size >= std::min(distance * distance, surely_shared_size);
}

// One long time is mostly an interruption, so it counts for little.
void ThreadPool::note_handover(Clock::duration time) {
  const float before = distance_.load(std::memory_order_relaxed);
  const float distance = std::clamp(time / usual_handover_, 0.1F, std::min(2 * before, 4.0F));
  distance_.store(before + (distance - before) / 4, std::memory_order_relaxed);
}

void ThreadPool::run_erased(std::int64_t count, const void* context, Call call) {
  if (!in_run_.load(std::memory_order_relaxed)) in_run_.store(true, std::memory_order_relaxed);
  const auto bound = [&](int thread) {
    return static_cast<std::uint64_t>((count * thread + threads() - 1) / threads());
  };
  const bool is_timed = jobs_until_timing_ <= 0;
  if (is_timed) jobs_until_timing_ = jobs_between_timings;
  for (int thread = threads() - 1; thread >= 0; --thread) {
    Share& share = shares_[thread];
    share.call = call;
    share.context = context;
    share.posted = is_timed && thread == 1 ? Clock::now() : Clock::time_point{};
    share.range.store(bound(thread) | bound(thread + 1) << 32, std::memory_order_release);
  }
  // A worker that falls asleep just now is missed, and is woken by the next job instead.
  if (has_sleepers_.load(std::memory_order_relaxed)) wake_sleepers();
  expected_from_workers_ += count - drain(0);
  for (int spins = 1; done_by_workers_.load(std::memory_order_acquire) != expected_from_workers_;
       ++spins) {
    if (spins % (4 * spins_between_checks) == 0) sched_yield();
    relax();
  }
}

std::int64_t ThreadPool::drain(int thread) {
  std::int64_t done = 0;
  for (int step = 0; step < threads(); ++step) {
    Share& share = shares_[(thread + step) % threads()];
    const bool is_own = step == 0;
    std::uint64_t range = share.range.load(std::memory_order_relaxed);
    while (first_of(range) < end_of(range)) {
      const std::uint64_t rest = is_own ? range + 1 : range - (std::uint64_t{1} << 32);
      if (!share.range.compare_exchange_weak(range, rest, std::memory_order_acquire,
                                             std::memory_order_relaxed))
        continue;
      if (is_own && done == 0 && share.posted != Clock::time_point{})
        note_handover(Clock::now() - share.posted);
      share.call(share.context, static_cast<std::int64_t>(is_own ? first_of(range) : end_of(rest)),
                 thread);
      ++done;
      range = rest;
    }
  }
  return done;
}

bool ThreadPool::has_work(int thread) const {
  const std::uint64_t range = shares_[thread].range.load(std::memory_order_relaxed);
  return first_of(range) < end_of(range);
}

// Returns false when the pool is closing.
bool ThreadPool::wait_for_work(int thread) {
  Clock::time_point idle_since{};
  for (int spins = 1; !has_work(thread); ++spins) {
    relax();
    if (spins % spins_between_checks != 0) continue;
    if (stopping_.load(std::memory_order_relaxed)) return false;
    if (spins == spins_between_checks) idle_since = Clock::now();
    if (Clock::now() - idle_since <
        (in_run_.load(std::memory_order_relaxed) ? spin_during_run : spin_after_run)) {
      sched_yield();
      continue;
    }
    const std::uint32_t seen = wakeups_;
    has_sleepers_ = true;
    if (!stopping_) syscall(SYS_futex, &wakeups_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
    spins = 0;
  }
  return true;
}

void ThreadPool::work() {
  const int thread = ++numbered_workers_;
  const StandardFloatMode float_mode;
  stay_on(processors_);
  if (thread == 1) usual_handover_ = time_usual_handover();
  while (wait_for_work(thread))
    done_by_workers_.fetch_add(drain(thread), std::memory_order_release);
}

}  // namespace kvant::core::cpu
