#pragma once

#include <cstdint>

namespace kvant::core::cpu {

// OpenBLAS, opened at the first use and never closed, since it may have started threads.
class Blas {
 public:
  // Null if it is not installed, was switched off at build time, or if memory is capped.
  static const Blas* open();

  // output[rows, columns] = left[rows, depth] * right[columns, depth] transposed.
  void multiply(std::int64_t rows, std::int64_t columns, std::int64_t depth, const float* left,
                std::int64_t left_stride, const float* right, float* output,
                std::int64_t output_stride) const;

  // While any of these exists OpenBLAS works on the calling thread alone, so that a runner's own
  // threads are all that run. The last one gives the host's setting back.
  class OneThread {
   public:
    explicit OneThread(const Blas& blas);
    ~OneThread();
    OneThread(const OneThread&) = delete;
    OneThread& operator=(const OneThread&) = delete;

   private:
    const Blas& blas_;
  };

 private:
  void (*sgemm_)(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                 float*, int) = nullptr;
  int (*get_threads_)() = nullptr;
  void (*set_threads_)(int) = nullptr;
};

}  // namespace kvant::core::cpu
