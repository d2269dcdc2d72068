#pragma once

#include "backends/cpu/context.h"

namespace kvant::core::cpu {

// A `StridedCopy` of whole bytes, as runs or as transposed tiles, shared between threads.
class FastCopy {
 public:
  FastCopy(Context& context, DType dtype, const StridedCopy& copy);
  void run(const void* from, void* to) const;

 private:
  struct Axis {
    std::int64_t size = 1;
    std::int64_t from = 0;  // strides, in bytes
    std::int64_t to = 0;
  };
  void copy_lines(const std::byte* from, std::byte* to, std::int64_t lines) const;

  const MicroKernels& kernels_;
  std::int64_t element_bytes_;
  std::int64_t from_offset_;
  std::int64_t to_offset_;
  Shape outer_;
  Ints outer_from_;
  Ints outer_to_;
  Axis lines_;
  Axis inner_;
  ParallelFor parallel_;
  std::int64_t piece_ = 1;  // of all lines
};

}  // namespace kvant::core::cpu
