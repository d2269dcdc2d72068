#pragma once

#include <cstdint>

namespace kvant::core::cpu {

// A private copy of the single-threaded OpenBLAS, opened at the first use and never closed.
class Blas {
 public:
  // Whether this processor has no vector multiply-add that our own kernels use.
  static bool is_faster_here();
  // Null if it is not installed, was switched off at build time, or if memory is capped.
  static const Blas* open();

  // output[rows, columns] = left[rows, depth] * right[columns, depth] transposed.
  // The threads of a process take turns, since that build has no locks of its own.
  void multiply(std::int64_t rows, std::int64_t columns, std::int64_t depth, const float* left,
                const float* right, float* output) const;

 private:
  void (*sgemm_)(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                 float*, int) = nullptr;
};

}  // namespace kvant::core::cpu
