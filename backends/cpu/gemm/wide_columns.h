#pragma once

#include <algorithm>

#include "backends/cpu/micro_kernels.h"
#include "layers/nn/gemm.h"

namespace kvant::core::cpu {

// The arrays behind `WideScaling`.
class WideColumns {
 public:
  // Whether doubles hold these integer biases, and their sums with the products.
  static bool fit(const GemmSpec& product, const std::vector<Requantization>& endings) {
    return product.largest_sum() <= 0x1p51 &&
           std::ranges::all_of(endings, [](const Requantization& ending) {
             return std::abs(static_cast<double>(ending.integer_bias)) <= 0x1p51;
           });
  }

  explicit WideColumns(const std::vector<Requantization>& endings)
      : padded_(std::ssize(endings) + 16), table_(Bytes::allocate(padded_ * 16)) {
    for (std::int64_t c = 0; c < std::ssize(endings); ++c) {
      table_.as<double>()[c] = static_cast<double>(endings[c].integer_bias);
      table_.as<float>()[2 * padded_ + c] = endings[c].multiplier;
      table_.as<float>()[3 * padded_ + c] = endings[c].bias;
    }
  }

  WideScaling from(std::int64_t column) const {
    const float* multipliers = table_.as<float>() + 2 * padded_ + column;
    return {table_.as<double>() + column, multipliers, multipliers + padded_};
  }

 private:
  std::int64_t padded_;
  Bytes table_;
};

}  // namespace kvant::core::cpu
