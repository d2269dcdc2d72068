#pragma once

#include "backends/cuda/kernels/ending.h"

// Feeds an implicit GEMM on tensor cores. Slices of both operands' terms pass through a ring of
// stages in shared memory. After the last slice comes a stage with the columns' endings.
namespace kvant::core::cuda {

struct TilePlace {
  std::uint32_t item;
  std::uint32_t row;
  std::uint32_t column;
  std::uint32_t left_start;
  std::uint32_t matrix_column;  // the first of this item's packed columns

  // This block's. Its row may be past the last.
  template <class Tiles>
  KVANT_DEVICE static TilePlace of(const Tiles& kernel) {
    std::uint32_t item = block_index();
    const std::uint32_t in_band = kernel.band_tiles.take(item);
    const std::uint32_t column = kernel.column_tiles.take(item) * Tiles::tile_columns;
    const std::uint32_t row =
        (kernel.bands.take(item) * kernel.band_tiles.value() + in_band) * Tiles::tile_rows;
    const Walk::Offsets start = kernel.items.starts(item);
    return {item, row, column, start.first, start.second * kernel.right.columns};
  }
};

// Where a chunk of a row or column lies in a stage. The exchange spreads the same chunk of eight
// neighbouring lines over all banks.
template <class Tiles>
KVANT_DEVICE std::uint32_t staged_at(std::uint32_t line, std::uint32_t chunk) {
  constexpr int chunks = Tiles::slice_bytes / chunk_bytes;
  return line * Tiles::slice_bytes + (chunk ^ (line * chunks / 8 % chunks)) * chunk_bytes;
}

// The column that a line holds. Lane t of four gets the sums of lines 8n + 2t and 8n + 2t + 1, and
// so of columns 8t to 8t + 7 of each group.
KVANT_DEVICE std::uint32_t column_of_line(std::uint32_t line) {
  return (line & ~30U) | (line & 6) << 2 | (line & 24) >> 2;
}

// One thread's share of the copies: the same chunk of every 32nd line. A stage holds the tile's
// rows and then its columns. Lines past the end repeat the last.
template <class Tiles>
class SliceCopier {
 public:
  KVANT_DEVICE SliceCopier(const Tiles& kernel, const Addresses& addresses, const TilePlace& tile)
      : kernel_(kernel),
        left_(static_cast<const std::uint8_t*>(addresses.at[0]) + tile.left_start),
        right_(static_cast<const std::uint32_t*>(addresses.at[1])) {
    const auto packed_column = [&](std::uint32_t line) {
      return tile.matrix_column + min(tile.column + column_of_line(line), kernel.right.columns - 1);
    };
    ending_ = static_cast<const ColumnEnding*>(addresses.at[2]) + packed_column(thread_index());
    KVANT_UNROLLED
    for (int i = 0; i < columns_each; ++i)
      columns_[i] = packed_column(line() + i * lines_at_once) * kernel.right.words;
    KVANT_UNROLLED
    for (int i = 0; i < rows_each; ++i) {
      origins_[i] =
          kernel.window.origin(min(tile.row + line() + i * lines_at_once, kernel.items.rows - 1));
    }
  }

  KVANT_DEVICE std::uint32_t slices() const {
    return kernel_.right.words / (Tiles::slice_bytes / 4);
  }
  KVANT_DEVICE static std::uint8_t* stage_of(std::uint32_t slice) {
    return shared_memory() + slice % Tiles::stages * Tiles::stage_bytes;
  }
  // By line, once all copies have arrived.
  KVANT_DEVICE const ColumnEnding* endings() const {
    return reinterpret_cast<const ColumnEnding*>(stage_of(slices()));
  }

  // Ends a group of copies, even an empty one, so that their count says which have arrived.
  KVANT_DEVICE void fetch(std::uint32_t slice) {
    if (slice < slices()) {
      copy_terms(slice);
    } else if (slice == slices() && thread_index() < Tiles::tile_columns) {
      start_copy_16(stage_of(slice) + thread_index() * sizeof(ColumnEnding), ending_);
    }
    end_copy_group();
  }

 private:
  static constexpr int slice_chunks = Tiles::slice_bytes / chunk_bytes;
  static constexpr int lines_at_once = Tiles::threads / slice_chunks;
  static constexpr int pass_bytes = lines_at_once * Tiles::slice_bytes;
  static constexpr int rows_each = Tiles::tile_rows / lines_at_once;
  static constexpr int columns_each = Tiles::tile_columns / lines_at_once;
  static_assert(Tiles::tile_columns <= Tiles::threads);

  KVANT_DEVICE static std::uint32_t line() { return thread_index() / slice_chunks; }
  KVANT_DEVICE static std::uint32_t chunk() { return thread_index() % slice_chunks; }

  KVANT_DEVICE void copy_terms(std::uint32_t slice) {
    const std::uint32_t word = (slice * slice_chunks + chunk()) * (chunk_bytes / 4);
    std::uint8_t* to = stage_of(slice) + staged_at<Tiles>(line(), chunk());
    KVANT_UNROLLED
    for (int i = 0; i < columns_each; ++i)
      start_copy_16(to + (rows_each + i) * pass_bytes, right_ + (columns_[i] + word));
    std::uint32_t tap = word;
    const std::uint32_t channel = kernel_.tap_words.take(tap) * 4;
    if (tap != tap_) move_to(tap);
    if (kernel_.items.channels % chunk_bytes == 0) {
      copy_left_chunks(to, channel);
    } else {
      copy_left_words(to, channel);
    }
  }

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
  const ColumnEnding* ending_ = nullptr;
  std::uint32_t columns_[columns_each];  // the first word of each
  PlaneWindow::Origin origins_[rows_each];
  std::uint32_t tap_ = UINT32_MAX;
  std::int32_t sources_[rows_each] = {};  // where each row's tap starts, or -1 in the padding
};

}  // namespace kvant::core::cuda
