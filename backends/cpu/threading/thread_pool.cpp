#include "backends/cpu/threading/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <mutex>
#include <utility>

#include "backends/cpu/threading/processors.h"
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

// For the list of shared pools, and for starting workers. Both outlive `exit`.
std::mutex pools_mutex;
ThreadPool* first_shared_pool = nullptr;

std::uint32_t bit_of_worker(int thread) { return 1U << std::min(thread, 31); }
std::uint32_t bits_of_workers(int threads) { return bit_of_worker(threads - 1) * 2 - 1; }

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

}  // namespace

ThreadPool::ThreadPool(int threads, std::vector<int> processors, Count count)
    : shares_(threads), processors_(std::move(processors)), count_(count) {}

std::shared_ptr<ThreadPool> ThreadPool::shared(int threads, const std::vector<int>& processors) {
  auto made = std::make_shared<ThreadPool>(threads, processors, Count::up_to);
  const std::lock_guard lock(pools_mutex);
  for (ThreadPool* pool = first_shared_pool; pool != nullptr; pool = pool->next_shared_) {
    if (pool->threads() != threads || pool->processors_ != processors) continue;
    if (auto alive = pool->weak_from_this().lock()) return alive;
  }
  made->next_shared_ = std::exchange(first_shared_pool, made.get());
  return made;
}

ThreadPool::~ThreadPool() {
  if (count_ == Count::up_to) {
    const std::lock_guard lock(pools_mutex);
    ThreadPool** link = &first_shared_pool;
    while (*link != nullptr && *link != this) link = &(*link)->next_shared_;
    if (*link == this) *link = next_shared_;
  }
  if (workers_.empty()) return;
  forget_parents_workers();
  stopping_ = true;
  wake(UINT32_MAX);
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
}

void ThreadPool::forget_parents_workers() {
  const pid_t process = getpid();
  if (std::exchange(process_, process) == process) return;
  workers_.clear();
  numbered_workers_ = 0;
}

void ThreadPool::start() {
  const std::lock_guard lock(pools_mutex);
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
  is_started_ = !workers_.empty();
}

void ThreadPool::wake(std::uint32_t sleepers) {
  sleepers_ &= ~sleepers;
  ++wakeups_;
  syscall(SYS_futex, &wakeups_, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr, sleepers);
}

bool ThreadPool::should_share(float size) {
  if ((sleepers_.load(std::memory_order_relaxed) & bits_of_workers(engaged_threads())) != 0)
    return size >= 1;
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
  const int engaged = engaged_threads();
  const auto bound = [&](int thread) {
    return static_cast<std::uint64_t>((count * thread + engaged - 1) / engaged);
  };
  const bool is_timed = jobs_until_timing_ <= 0;
  if (is_timed) jobs_until_timing_ = jobs_between_timings;
  for (int thread = engaged - 1; thread >= 0; --thread) {
    Share& share = shares_[thread];
    share.call = call;
    share.context = context;
    share.posted = is_timed && thread == 1 ? Clock::now() : Clock::time_point{};
    share.range.store(bound(thread) | bound(thread + 1) << 32, std::memory_order_release);
  }
  // A worker that falls asleep just now is missed, and is woken by the next job instead.
  const std::uint32_t wanted = sleepers_.load(std::memory_order_relaxed) & bits_of_workers(engaged);
  if (wanted != 0) wake(wanted);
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
    if (thread < engaged_threads() &&
        Clock::now() - idle_since <
            (in_run_.load(std::memory_order_relaxed) ? spin_during_run : spin_after_run)) {
      sched_yield();
      continue;
    }
    const std::uint32_t seen = wakeups_;
    const std::uint32_t bit = bit_of_worker(thread);
    sleepers_ |= bit;
    if (!stopping_)
      syscall(SYS_futex, &wakeups_, FUTEX_WAIT_BITSET_PRIVATE, seen, nullptr, nullptr, bit);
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
