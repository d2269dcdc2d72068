#include "backends/cuda/kernels/ending.h"

// An implicit GEMM on tensor cores. Slices of both operands' terms pass through a ring of stages in
// shared memory, and are copied two ahead of the one that is being multiplied.
namespace kvant::core::cuda {

#ifndef KVANT_WITHOUT_TENSOR_CORES
namespace {

constexpr int slice_chunks = slice_bytes / chunk_bytes;

// Where a chunk of a row or column lies in a stage. The exchange spreads the same chunk of eight
// neighbouring lines over all banks.
KVANT_DEVICE std::uint32_t staged_at(std::uint32_t line, std::uint32_t chunk) {
  return line * slice_bytes + (chunk ^ (line / 2 % slice_chunks)) * chunk_bytes;
}

struct TilePlace {
  std::uint32_t item;
  std::uint32_t row;
  std::uint32_t column;
  std::uint32_t left_start;
  std::uint32_t matrix_column;  // the first of this item's packed columns
};

// One thread's share of the copies: the same chunk of every 32nd line. A stage holds the tile's
// rows and then its columns. Lines past the end repeat the last.
template <class Tiles>
class SliceCopier {
 public:
  KVANT_DEVICE SliceCopier(const Tiles& kernel, const Addresses& addresses, const TilePlace& tile)
      : kernel_(kernel),
        left_(static_cast<const std::uint8_t*>(addresses.at[0]) + tile.left_start),
        right_(static_cast<const std::uint32_t*>(addresses.at[1])),
        first_column_(tile.matrix_column + tile.column + line()),
        last_column_(tile.matrix_column + kernel.right.columns - 1) {
    KVANT_UNROLLED
    for (int i = 0; i < rows_each; ++i) {
      origins_[i] =
          kernel.window.origin(min(tile.row + line() + i * lines_at_once, kernel.items.rows - 1));
    }
  }

  KVANT_DEVICE void start(std::uint32_t slice, std::uint8_t* stage) {
    const std::uint32_t word = (slice * slice_chunks + chunk()) * (chunk_bytes / 4);
    std::uint32_t tap = word;
    const std::uint32_t channel = kernel_.tap_words.take(tap) * 4;
    if (tap != tap_) move_to(tap);
    std::uint8_t* to = stage + staged_at(line(), chunk());
    if (kernel_.items.channels % chunk_bytes == 0) {
      copy_left_chunks(to, channel);
    } else {
      copy_left_words(to, channel);
    }
    to += rows_each * pass_bytes;
    KVANT_UNROLLED
    for (int i = 0; i < columns_each; ++i, to += pass_bytes) {
      const std::uint32_t column = min(first_column_ + i * lines_at_once, last_column_);
      start_copy_16(to, right_ + std::size_t{column} * kernel_.right.words + word);
    }
  }

 private:
  static constexpr int lines_at_once = Tiles::threads / slice_chunks;
  static constexpr int pass_bytes = lines_at_once * slice_bytes;
  static constexpr int rows_each = Tiles::tile_rows / lines_at_once;
  static constexpr int columns_each = Tiles::tile_columns / lines_at_once;

  KVANT_DEVICE static std::uint32_t line() { return thread_index() / slice_chunks; }
  KVANT_DEVICE static std::uint32_t chunk() { return thread_index() % slice_chunks; }

  // Only here is the window consulted, so deep sums spend little on it.
  KVANT_DEVICE void move_to(std::uint32_t tap) {
    tap_ = tap;
    KVANT_UNROLLED
    for (int i = 0; i < rows_each; ++i) {
      const std::int32_t pixel =
          tap < kernel_.window.taps() ? kernel_.window.source(origins_[i], tap) : -1;
      sources_[i] = pixel < 0 ? -1 : static_cast<std::int32_t>(pixel * kernel_.items.pixel_stride);
    }
  }

  KVANT_DEVICE void copy_left_chunks(std::uint8_t* to, std::uint32_t channel) const {
    const auto padding = quad_of([&](int /*i*/) { return kernel_.padding; });
    KVANT_UNROLLED
    for (int i = 0; i < rows_each; ++i, to += pass_bytes) {
      if (sources_[i] < 0) {
        store_aligned(to, padding);
      } else {
        start_copy_16(to, left_ + (sources_[i] + channel));
      }
    }
  }

  KVANT_DEVICE void copy_left_words(std::uint8_t* to, std::uint32_t channel) const {
    KVANT_ROLLED
    for (int byte = 0; byte < chunk_bytes; byte += 4, to += 4, channel += 4) {
      KVANT_UNROLLED
      for (int i = 0; i < rows_each; ++i) {
        if (sources_[i] < 0 || channel >= kernel_.items.channels) {
          store_aligned(to + i * pass_bytes, kernel_.padding);
        } else {
          start_copy_4(to + i * pass_bytes, left_ + (sources_[i] + channel));
        }
      }
    }
  }

  const Tiles& kernel_;
  const std::uint8_t* left_;
  const std::uint32_t* right_;
  std::uint32_t first_column_;
  std::uint32_t last_column_;
  PlaneWindow::Origin origins_[rows_each];
  std::uint32_t tap_ = UINT32_MAX;
  std::int32_t sources_[rows_each] = {};  // where each row's tap starts, or -1 in the padding
};

// One warp's outputs, as fragments of 16 rows by 8 columns. Lane 4g + t holds columns 2t and
// 2t + 1 of rows g and g + 8.
template <class Tiles>
class WarpSums {
 public:
  KVANT_DEVICE void add_slice(const Tiles& kernel, const std::uint8_t* stage) {
    KVANT_UNROLLED
    for (int chunk = 0; chunk < slice_chunks; chunk += 2) {
      // Each load takes two fragments' columns, both halves of the one and then of the other.
      std::uint32_t right[across / 2][4];
      KVANT_UNROLLED
      for (int n = 0; n < across / 2; ++n) {
        const std::uint32_t line =
            Tiles::tile_rows + first_column() + n * 16 + lane() / 16 * 8 + lane() % 8;
        load_matrices(right[n], stage + staged_at(line, chunk + lane() / 8 % 2));
      }
      LeftFragment left[down];
      KVANT_UNROLLED
      for (int m = 0; m < down; ++m) {
        load_matrices(left[m],
                      stage + staged_at(first_row() + m * 16 + lane() % 16, chunk + lane() / 16));
        KVANT_UNROLLED
        for (std::uint32_t& word : left[m]) word ^= kernel.flip;
      }
      multiply(left, right);
      if (kernel.needs_row_sums) add_row_sums(left);
    }
  }

  // Goes through shared memory 16 rows at a time, so that each lane ends up with runs of columns.
  KVANT_DEVICE void store(const Tiles& kernel, const Addresses& addresses, const TilePlace& tile) {
    auto* rows =
        reinterpret_cast<std::int32_t*>(shared_memory()) + std::size_t{warp()} * 16 * row_words;
    const std::uint32_t own_column = lane() % runs_across * 4;
    const std::uint32_t column = tile.column + first_column() + own_column;
    const bool has_columns = column < kernel.items.columns.width;
    const RunEnding ending(addresses.at[2], tile.matrix_column + (has_columns ? column : 0));
    KVANT_ROLLED
    for (int m = 0; m < down; ++m) {
      KVANT_UNROLLED
      for (int constant_m = 0; constant_m < down; ++constant_m) {
        if (constant_m == m) lay_out(constant_m, rows);
      }
      synchronize_warp();
      KVANT_ROLLED
      for (std::uint32_t r = lane() / runs_across; r < 16; r += warp_size / runs_across) {
        const std::uint32_t row = tile.row + first_row() + m * 16 + r;
        if (!has_columns || row >= kernel.items.rows) break;
        const std::int32_t* sums = rows + std::size_t{r} * row_words;
        const auto parts = load_aligned<Quad<std::int32_t>>(sums + Tiles::warp_columns);
        ending.store(kernel.output, addresses.at[3],
                     kernel.items.target(tile.item, row, kernel.items.columns.run_at(column)),
                     load_aligned<Quad<std::int32_t>>(sums + own_column),
                     parts.at[0] + parts.at[1] + parts.at[2] + parts.at[3]);
      }
      synchronize_warp();
    }
  }

 private:
  static constexpr int down = Tiles::warp_rows / 16;
  static constexpr int across = Tiles::warp_columns / 8;
  static constexpr int runs_across = Tiles::warp_columns / 4;
  // After a row's sums come the four parts of its sum of left bytes, and a gap that avoids
  // conflicts between banks.
  static constexpr int row_words = Tiles::warp_columns + 8;
  static_assert(4 * 16 * row_words * 4 <= Tiles::shared_bytes);

  struct alignas(8) Pair {
    std::int32_t first;
    std::int32_t second;
  };

  KVANT_DEVICE static std::uint32_t lane() { return thread_index() % warp_size; }
  KVANT_DEVICE static std::uint32_t warp() { return thread_index() / warp_size; }
  KVANT_DEVICE static std::uint32_t first_row() {
    return warp() / Tiles::warps_across * Tiles::warp_rows;
  }
  KVANT_DEVICE static std::uint32_t first_column() {
    return warp() % Tiles::warps_across * Tiles::warp_columns;
  }

  KVANT_DEVICE void multiply(const LeftFragment (&left)[down],
                             const std::uint32_t (&right)[across / 2][4]) {
    KVANT_UNROLLED
    for (int m = 0; m < down; ++m) {
      KVANT_UNROLLED
      for (int n = 0; n < across; n += 2) {
        multiply_matrices(sums_[m][n], left[m], right[n / 2][0], right[n / 2][1]);
        multiply_matrices(sums_[m][n + 1], left[m], right[n / 2][2], right[n / 2][3]);
      }
    }
  }

  KVANT_DEVICE void add_row_sums(const LeftFragment (&left)[down]) {
    KVANT_UNROLLED
    for (int m = 0; m < down; ++m) {
      KVANT_UNROLLED
      for (int i = 0; i < 4; ++i)
        row_sums_[m][i % 2] = add_products(left[m][i], word_of_ones, row_sums_[m][i % 2]);
    }
  }

  KVANT_DEVICE void lay_out(int m, std::int32_t* rows) const {
    KVANT_UNROLLED
    for (std::size_t half = 0; half < 2; ++half) {
      std::int32_t* row = rows + (lane() / 4 + half * 8) * row_words;
      KVANT_UNROLLED
      for (std::uint32_t n = 0; n < across; ++n) {
        store_aligned(row + (n * 8 + lane() % 4 * 2),
                      Pair{sums_[m][n][half * 2], sums_[m][n][half * 2 + 1]});
      }
      row[Tiles::warp_columns + lane() % 4] = row_sums_[m][half];
    }
  }

  SumFragment sums_[down][across] = {};
  std::int32_t row_sums_[down][2] = {};
};

template <class Tiles>
KVANT_DEVICE void multiply_tile(const Tiles& kernel, const Addresses& addresses) {
  std::uint32_t item = block_index();
  const std::uint32_t in_band = kernel.band_tiles.take(item);
  const std::uint32_t column = kernel.column_tiles.take(item) * Tiles::tile_columns;
  const std::uint32_t row =
      (kernel.bands.take(item) * kernel.band_tiles.value() + in_band) * Tiles::tile_rows;
  if (row >= kernel.items.rows) return;
  const Walk::Offsets start = kernel.items.starts(item);
  const TilePlace tile{item, row, column, start.first, start.second * kernel.right.columns};

  constexpr std::uint32_t ahead = Tiles::stages - 1;
  const std::uint32_t slices = kernel.right.words / (slice_bytes / 4);
  const auto stage_of = [](std::uint32_t slice) {
    return shared_memory() +
           slice % Tiles::stages * std::size_t{Tiles::shared_bytes / Tiles::stages};
  };
  SliceCopier<Tiles> copier(kernel, addresses, tile);
  const auto fetch = [&](std::uint32_t slice) {
    if (slice < slices) copier.start(slice, stage_of(slice));
    end_copy_group();  // even an empty one, so that the count of groups says which have arrived
  };
  KVANT_ROLLED
  for (std::uint32_t slice = 0; slice < ahead; ++slice) fetch(slice);

  WarpSums<Tiles> sums;
  KVANT_ROLLED
  for (std::uint32_t slice = 0; slice < slices; ++slice) {
    wait_for_copies<ahead - 1>();
    // This slice has now arrived for all, and all are done with the stage of the one before.
    synchronize_block();
    fetch(slice + ahead);
    sums.add_slice(kernel, stage_of(slice));
  }
  synchronize_block();
  sums.store(kernel, addresses, tile);
}

}  // namespace
#endif

template <int WarpRows, int WarpColumns, int WarpsAcross>
KVANT_DEVICE void run(const TiledGemm<WarpRows, WarpColumns, WarpsAcross>& kernel,
                      const Addresses& addresses) {
#ifdef KVANT_WITHOUT_TENSOR_CORES
  __trap();
#else
  multiply_tile(kernel, addresses);
#endif
}
KVANT_KERNEL(LargeTiles)
KVANT_KERNEL(SmallTiles)
KVANT_KERNEL(NarrowTiles)

}  // namespace kvant::core::cuda
