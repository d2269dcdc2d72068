#pragma once

#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/kernels/quads.h"

namespace kvant::core::cuda {

inline constexpr std::uint32_t word_of_ones = 0x01010101;

// The endings of a run of columns.
class RunEnding {
 public:
  // The second pair of columns lies `pair_distance` after the first.
  KVANT_DEVICE RunEnding(const void* requantizations, std::uint32_t first_column,
                         int pair_distance = 2) {
    KVANT_UNROLLED
    for (int i = 0; i < 4; ++i) {
      columns_[i] = load_aligned<ColumnEnding>(static_cast<const ColumnEnding*>(requantizations) +
                                               first_column + i / 2 * pair_distance + i % 2);
    }
  }

  // For an output that `is_bytes`.
  KVANT_DEVICE std::uint32_t bytes(const GemmOutput& output, const Quad<std::int32_t>& sums,
                                   std::int32_t row_sum) const {
    const Quad<float> steps = steps_of(totals_of(sums, row_sum));
    Quad<std::int32_t> codes = quad_of([&](int i) { return output.coding.narrow(steps.at[i]); });
    if (output.table != nullptr)
      codes = quad_of([&](int i) { return std::int32_t{output.table[codes.at[i] & 255]}; });
    return low_bytes(codes);
  }

  KVANT_DEVICE void store(const GemmOutput& output, void* data, const Run& run,
                          const Quad<std::int32_t>& sums, std::int32_t row_sum) const {
    if (output.is_bytes()) return store_bytes(data, run, bytes(output, sums, row_sum));
    const Quad<std::int32_t> totals = totals_of(sums, row_sum);
    if (output.keeps_sums) {
      return store_each(run, totals, [&](std::uint32_t i, std::int32_t total) {
        store_integer(output.coding.dtype, data, i, total);
      });
    }
    Quad<float> steps = steps_of(totals);
    if (output.coding.is_float) steps = quad_of([&](int i) { return output.limits(steps.at[i]); });
    store_steps(output.coding, data, run, steps);
  }

 private:
  // The parts may wrap around; the whole fits.
  KVANT_DEVICE Quad<std::int32_t> totals_of(const Quad<std::int32_t>& sums,
                                            std::int32_t row_sum) const {
    return quad_of([&](int i) {
      return static_cast<std::int32_t>(sums.at[i] - columns_[i].zero_point * row_sum +
                                       columns_[i].offset);
    });
  }

  KVANT_DEVICE Quad<float> steps_of(const Quad<std::int32_t>& totals) const {
    return quad_of([&](int i) {
      return scale_sum(static_cast<float>(totals.at[i]), columns_[i].multiplier, columns_[i].bias);
    });
  }

  ColumnEnding columns_[4];
};

}  // namespace kvant::core::cuda
