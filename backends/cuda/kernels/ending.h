#pragma once

#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/kernels/quads.h"

namespace kvant::core::cuda {

inline constexpr std::uint32_t word_of_ones = 0x01010101;

// The endings of a run of columns.
class RunEnding {
 public:
  KVANT_DEVICE RunEnding(const void* requantizations, std::uint32_t first_column) {
    KVANT_UNROLLED
    for (int i = 0; i < 4; ++i) {
      columns_[i] = load_aligned<ColumnEnding>(static_cast<const ColumnEnding*>(requantizations) +
                                               first_column + i);
    }
  }

  KVANT_DEVICE void store(const GemmOutput& output, void* data, const Run& run,
                          const Quad<std::int32_t>& sums, std::int32_t row_sum) const {
    // The parts may wrap around; the whole fits.
    const Quad<std::int32_t> totals = quad_of([&](int i) {
      return static_cast<std::int32_t>(sums.at[i] - columns_[i].zero_point * row_sum +
                                       columns_[i].offset);
    });
    Quad<float> steps = quad_of([&](int i) {
      return scale_sum(static_cast<float>(totals.at[i]), columns_[i].multiplier, columns_[i].bias);
    });
    if (output.table != nullptr) {
      store_bytes(data, run, quad_of([&](int i) {
                    return std::int32_t{output.table[output.coding.narrow(steps.at[i]) & 255]};
                  }));
    } else if (output.keeps_sums) {
      store_each(run, totals, [&](std::uint32_t i, std::int32_t total) {
        store_integer(output.coding.dtype, data, i, total);
      });
    } else {
      if (output.coding.is_float)
        steps = quad_of([&](int i) { return output.limits(steps.at[i]); });
      store_steps(output.coding, data, run, steps);
    }
  }

 private:
  ColumnEnding columns_[4];
};

}  // namespace kvant::core::cuda
