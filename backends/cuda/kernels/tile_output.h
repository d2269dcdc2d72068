#pragma once

#include "backends/cuda/kernels/slice_copier.h"

namespace kvant::core::cuda {

// Stores one warp's sums straight from their fragments of 16 rows by 8 lines, in which lane 4g + t
// holds lines 2t and 2t + 1 of rows g and g + 8.
template <int Down, int Across>
class TileOutput {
 public:
  using Sums = SumFragment[Down][Across];
  using RowSums = SumFragment[Down];  // as for one more fragment, of columns of ones

  // The warp's part of the tile starts at that row and line.
  KVANT_DEVICE TileOutput(const TensorCoreGemm& kernel, const Addresses& addresses,
                          const TilePlace& tile, std::uint32_t row, std::uint32_t line)
      : kernel_(kernel),
        addresses_(addresses),
        tile_(tile),
        row_(tile.row + row + thread_index() % warp_size / 4),
        line_(line + thread_index() % 4 * 2) {}

  KVANT_DEVICE void store_words(const Sums& sums, const RowSums& row_sums,
                                const ColumnEnding* endings_by_line) const {
    const GemmOutput& output = kernel_.output;
    for_each_group([&](int n, std::uint32_t column) {
      const RunEnding endings[] = {RunEnding(endings_by_line, line_ + n * 8, 8),
                                   RunEnding(endings_by_line, line_ + n * 8 + 16, 8)};
      for_each_row([&](int m, int half, std::uint32_t row) {
        const auto word = [&](int run) {
          return endings[run].bytes(output, run_of(sums, m, half, n + 2 * run), row_sums[m][half]);
        };
        store_aligned(static_cast<std::uint8_t*>(addresses_.at[3]) +
                          kernel_.items.target(tile_.item, row, {column}).first,
                      Words{word(0), word(1)});
      });
    });
  }

  KVANT_DEVICE void store_any(const Sums& sums, const RowSums& row_sums) const {
    for_each_group([&](int n, std::uint32_t column) {
      for_each_row([&](int m, int half, std::uint32_t row) {
        KVANT_UNROLLED
        for (int run = 0; run < 2; ++run) {
          store_run(kernel_, addresses_, tile_, row, column + 4 * run,
                    run_of(sums, m, half, n + 2 * run), row_sums[m][half]);
        }
      });
    });
  }

 private:
  struct alignas(8) Words {
    std::uint32_t first;
    std::uint32_t second;
  };

  // Calls `visit(first fragment, this lane's first column)`.
  template <class Visit>
  KVANT_DEVICE void for_each_group(const Visit& visit) const {
    KVANT_UNROLLED
    for (int n = 0; n < Across; n += column_group / 8) {
      const std::uint32_t column = tile_.column + column_of_line(line_) + n * 8;
      if (column < kernel_.items.columns.width) visit(n, column);
    }
  }

  // Calls `visit(fragment, its first register for the row, row)`.
  template <class Visit>
  KVANT_DEVICE void for_each_row(const Visit& visit) const {
    KVANT_UNROLLED
    for (int i = 0; i < 2 * Down; ++i) {
      if (row_ + i * 8 < kernel_.items.rows) visit(i / 2, i % 2 * 2, row_ + i * 8);
    }
  }

  KVANT_DEVICE static Quad<std::int32_t> run_of(const Sums& sums, int m, int half, int n) {
    return quad_of([&](int i) { return sums[m][n + i / 2][half + i % 2]; });
  }

  // A call, since the code for all types would be far too long to repeat for each fragment.
  KVANT_DEVICE_CALL static void store_run(const ByteGemm& kernel, const Addresses& addresses,
                                          TilePlace tile, std::uint32_t row, std::uint32_t column,
                                          Quad<std::int32_t> sums, std::int32_t row_sum) {
    if (column >= kernel.items.columns.width) return;
    RunEnding(addresses.at[2], tile.matrix_column + column)
        .store(kernel.output, addresses.at[3],
               kernel.items.target(tile.item, row, kernel.items.columns.run_at(column)), sums,
               row_sum);
  }

  const TensorCoreGemm& kernel_;
  const Addresses& addresses_;
  TilePlace tile_;
  std::uint32_t row_;
  std::uint32_t line_;
};

}  // namespace kvant::core::cuda
