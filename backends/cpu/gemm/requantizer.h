#pragma once

#include "backends/cpu/gemm/integer_problem.h"

namespace kvant::core::cpu {

// Takes int32 sums to outputs that micro-kernels do not write directly: floats, 16-bit codes, and
// 8-bit codes under extreme scales.
class Requantizer {
 public:
  // `column_sums` is needed only for a zero point that is found at run time.
  Requantizer(const MicroKernels& kernels, const GemmSpec& product, const ColumnConstants& columns,
              const std::vector<std::int32_t>& column_sums = {});

  // Whether the sums can lie where the output will.
  static bool works_in_place(const GemmSpec& product) {
    return bits_of(product.output().dtype) == 32;
  }

  // Both pointers are to element 0 of the whole tensor. `left` holds the dynamic scale, if any.
  void run(std::int32_t* sums, void* output, const Region& region, Dequantize left = {}) const;
  // For sums that are already scaled, as floats.
  void store(const float* steps, void* output, std::int64_t first, std::int64_t count) const;

 private:
  const MicroKernels& kernels_;
  DType dtype_;
  std::int64_t columns_;
  Clamp clamp_;
  Quantize rounding_;
  std::int64_t padded_columns_;
  Bytes table_;  // the columns' sums, their multipliers and their biases
};

}  // namespace kvant::core::cpu
