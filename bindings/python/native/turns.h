#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "bindings/python/native/handles.h"

namespace kvant::python {

inline std::atomic<int> forks_so_far;

// Gives a runner and its entries to one thread at a time. Lock it with the GIL.
class Turns {
 public:
  void lock() {
    if (!mutex_.try_lock()) {
      detail::require(forks_ == forks_so_far,
                      "another thread was using the runner when the process forked");
      detail::require(holder_ != pthread_self(), "the runner is called from within its own call");
      without_gil([&] { mutex_.lock(); });
    }
    holder_ = pthread_self();
    forks_ = forks_so_far;
  }
  void unlock() {
    holder_ = {};
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  pthread_t holder_{};
  int forks_ = forks_so_far;
};

// What a capsule holds for an object that belongs to one thread at a time.
template <class T>
struct TakingTurns {
  explicit TakingTurns(T made) : object(std::move(made)) {}

  T object;
  Turns turns;
};

}  // namespace kvant::python
