#pragma once

#include <mutex>

#include "backends/backend.h"
#include "backends/cpu/micro_kernels.h"
#include "backends/cpu/threading/processors.h"
#include "backends/cpu/threading/thread_memory.h"
#include "backends/cpu/threading/thread_pool.h"

namespace kvant::core::cpu {

// What operators prepare kernels with. It outlives them.
struct Context {
  MicroKernels kernels;
  Caches caches;
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<WeightCache> weights;
  bool use_blas = false;
  bool uneven_cores = false;
  // What a layer usually takes to repay moving its data between cores. No smaller one starts or
  // wakes a thread.
  double least_shared_cycles = 12000;
  ThreadMemory thread_memory;
  Packing packing = Packing::fastest;
  const CancelFlag* cancelled = &never_cancelled;  // of the run, for workers too
};

// An array in scratch memory for each thread.
template <class T>
struct ThreadScratch {
  Scratch<T> array;
  const ThreadMemory* memory = nullptr;  // or else there is one thread, and it is in the arena

  T* in(const Buffers& buffers, int thread) const {
    return memory == nullptr ? array.in(buffers) : array.in({.scratch = memory->part(thread)});
  }
};

// The threads of one kernel: the caller alone, or the whole pool.
class ParallelFor {
 public:
  // `cycles` is a rough estimate of the work.
  ParallelFor(Context& context, double cycles) : context_(&context) {
    const double least = context.least_shared_cycles;
    if (context.pool->threads() == 1) return;
    if (cycles >= least) context.pool->start();
    if (!context.pool->is_started() || cycles < least * ThreadPool::least_shared_size) return;
    pool_ = context.pool.get();
    memory_ = &context.thread_memory;
    if (cycles < least * job_size_) job_size_ = static_cast<float>(cycles / least);
    // Fast cores can only relieve a slow one of pieces that it has not begun. Any core is slow
    // while something else shares it, so long layers always have some to spare.
    const auto each = static_cast<std::int64_t>(clamped(cycles / size() / 20000, 1.0, 4.0));
    fewest_pieces_ = size() * (context.uneven_cores ? max<std::int64_t>(each, 3) : each);
  }

  int size() const { return pool_ == nullptr ? 1 : pool_->threads(); }

  // With room to spill.
  template <class T>
  ThreadScratch<T> reserve(Kernel& kernel, std::int64_t count) const {
    const std::int64_t padded = round_up(count, byte_alignment) + 2 * std::int64_t{read_slack};
    if (pool_ == nullptr) return {kernel.reserve<T>(padded)};
    return {{memory_->take(padded * std::int64_t{sizeof(T)})}, memory_};
  }

  // A size for pieces of `count` things: at most `largest`, a multiple of `step` if that is not
  // above `largest`, and such that the threads get about the same.
  std::int64_t piece(std::int64_t count, std::int64_t largest, std::int64_t step = 1) const {
    largest = max<std::int64_t>(largest, 1);
    if (step > largest) step = 1;
    const std::int64_t pieces =
        round_up(max(divide_up(count, largest / step * step), fewest_pieces_), size());
    return round_up(divide_up(count, pieces), step);
  }

  // The same, where a multiple of `step` is only a little quicker, and so gives way to even shares.
  std::int64_t even_piece(std::int64_t count, std::int64_t largest, std::int64_t step) const {
    // The first thread's, once the others have relieved it.
    const auto longest_share = [&](std::int64_t length) {
      const std::int64_t whole = count / length;
      return whole % size() == 0 ? whole / size() * length + count % length
                                 : divide_up(whole, size()) * length;
    };
    const std::int64_t stepped = piece(count, largest, step);
    const std::int64_t free = piece(count, largest);
    return 10 * longest_share(stepped) > 11 * longest_share(free) ? free : stepped;
  }

  // A task that may take over a millisecond looks at this between its parts.
  bool is_cancelled() const { return is_set(*context_->cancelled); }

  // Calls `task(index, thread)` for each index, until the run is cancelled.
  template <class Task>
  void run(std::int64_t count, const Task& task) const {
    if (pool_ != nullptr && count > 1 && pool_->try_lock()) {
      const std::lock_guard lock(*pool_, std::adopt_lock);
      if (pool_->should_share(job_size_)) {
        return pool_->run(count, [&](std::int64_t index, int thread) {
          if (!is_cancelled()) task(index, thread);
        });
      }
    }
    for (std::int64_t index = 0; index < count && !is_cancelled(); ++index) task(index, 0);
  }

  // Calls `task(first, length, thread)` for each piece of `count` things.
  template <class Task>
  void run_pieces(std::int64_t count, std::int64_t piece, const Task& task) const {
    if (count <= piece) return task(0, count, 0);
    run(divide_up(count, piece), [&](std::int64_t index, int thread) {
      task(index * piece, min(piece, count - index * piece), thread);
    });
  }

 private:
  const Context* context_;
  ThreadPool* pool_ = nullptr;
  ThreadMemory* memory_ = nullptr;
  float job_size_ = ThreadPool::surely_shared_size;
  std::int64_t fewest_pieces_ = 1;
};

// While it lives, kernels are prepared for one thread, since their caller shares out its own tiles.
class Unshared {
 public:
  explicit Unshared(Context& context)
      : context_(context), before_(std::exchange(context.least_shared_cycles, infinity)) {}
  ~Unshared() { context_.least_shared_cycles = before_; }
  Unshared(const Unshared&) = delete;
  Unshared& operator=(const Unshared&) = delete;

 private:
  Context& context_;
  double before_;
};

inline ByteCodes byte_codes(const TensorType& type) {
  return ByteCodes::of(type.dtype, type.quantizer().rounding);
}

// Whether a value of up to this many steps converts to int32, as the kernels for codes need.
inline bool fits_int32_steps(double steps) { return steps > -0x1p30 && steps < 0x1p30; }

}  // namespace kvant::core::cpu
