#pragma once

#include <utility>

#include "base/bytes.h"
#include "tensor/shape.h"

namespace kvant::core::cpu {

// The scratch memory of layers that threads share. A thread has the same part in every layer, so
// its cache lines stay with its core; in the arena they would change hands from layer to layer.
class ThreadMemory {
 public:
  // A kernel's arrays follow each other, and the next kernel's lie over them.
  void begin_kernel() { taken_ = 0; }
  std::int64_t take(std::int64_t bytes) { return std::exchange(taken_, taken_ + bytes); }
  // Grows as far as that kernel needs. Earlier kernels then use the new memory too.
  void end_kernel(int threads) {
    if (taken_ <= part_bytes_) return;
    const std::int64_t part_bytes = round_up(taken_, 4096);  // prefetching stops at a page's end
    memory_ = Bytes::allocate(part_bytes * threads);
    part_bytes_ = part_bytes;
  }

  std::byte* part(int thread) const { return memory_.data() + thread * part_bytes_; }

 private:
  Bytes memory_;
  std::int64_t part_bytes_ = 0;
  std::int64_t taken_ = 0;
};

}  // namespace kvant::core::cpu
