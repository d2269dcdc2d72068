#pragma once

#include <atomic>

// Stopping a run from another thread. A kernel that may take long looks at the flag now and then,
// and returns early with its outputs unfinished. It does not throw: the runner does, after it.
namespace kvant::core {

using CancelFlag = std::atomic<bool>;
inline constexpr CancelFlag never_cancelled{false};

inline bool is_set(const CancelFlag& flag) { return flag.load(std::memory_order_relaxed); }

// While it exists, `flag` is this thread's.
class CancelScope {
 public:
  explicit CancelScope(const CancelFlag& flag);
  ~CancelScope();
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;

  static const CancelFlag& current();

 private:
  const CancelFlag* outer_;
};

inline bool is_cancelled() { return is_set(CancelScope::current()); }

}  // namespace kvant::core
