#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"

// Convolutions and matmuls. Each is a list of `items` (a convolution's groups, a matmul's batch),
// and an item's rows are the output pixels of a window.
namespace kvant::core::cuda {

// How a column's sum of bytes ends. Bytes are multiplied as they are stored, but made signed, so
// with a row's sum of left bytes the exact sum is
//   sum of products - zero_point * row's sum + offset.
// Padding holds the left zero point, and so adds nothing.
struct alignas(16) ColumnEnding {
  std::uint32_t offset = 0;
  std::uint32_t zero_point = 0;
  float multiplier = 1;
  float bias = 0;
};

struct GemmOutput {
  Coding coding;
  Limits limits;
  bool keeps_sums = false;              // for plain integers
  const std::uint8_t* table = nullptr;  // a fused lookup from bytes to bytes

  KVANT_FUNCTOR bool is_bytes() const { return coding.is_bytes() && !keeps_sums; }
};

struct GemmItems {
  Walk starts;  // the left operand's first element, and which right matrix
  std::uint32_t rows = 1;
  Rows columns;
  std::uint32_t channels = 1;      // terms of each tap
  std::uint32_t pixel_stride = 1;  // of the left operand
  std::uint32_t output_item_stride = 0;
  std::uint32_t output_row_stride = 0;

  KVANT_FUNCTOR Run target(std::uint32_t item, std::uint32_t row, const Run& run) const {
    return run.from(item * output_item_stride + row * output_row_stride + run.first);
  }
};

// Matrices of signed bytes, as words of four terms. Each column's terms lie together, or with
// `interleaved` those of four columns alternate word by word.
struct PackedLayout {
  std::uint32_t columns = 0;  // of each matrix, padded
  std::uint32_t words = 0;    // of each column, padded
  bool interleaved = false;

  // `column` counts through all matrices.
  KVANT_FUNCTOR std::size_t word_at(std::uint32_t column, std::uint32_t word) const {
    return interleaved ? (std::size_t{column / 4} * words + word) * 4 + column % 4
                       : std::size_t{column} * words + word;
  }
};

// Operands: left bytes, packed right bytes, a `ColumnEnding` for each packed column, output.
struct ByteGemm {
  GemmItems items;
  PlaneWindow window;
  PackedLayout right;
  Divisor tap_words;          // padded
  std::uint32_t flip = 0;     // the bits of a left word that make its bytes signed
  std::uint32_t padding = 0;  // a left word of zero points
  bool needs_row_sums = false;
  GemmOutput output;
};

inline constexpr int chunk_bytes = 16;   // of one copy to shared memory
inline constexpr int column_group = 32;  // of which each lane ends up with eight neighbours

// On tensor cores. It needs left channels in whole words, taps padded to whole chunks and columns
// to whole slices.
struct TensorCoreGemm : ByteGemm {
  static constexpr bool cooperates = true;

  // Whether the output is bytes, and eight neighbouring columns of them are always an aligned word.
  bool stores_words = false;
  // Blocks go down a band of a few tiles before they go across, so that those which run together
  // share both operands in the cache.
  Divisor band_tiles;
  Divisor column_tiles;
  Divisor bands;
};

// A block's four warps each take `WarpRows` by `WarpColumns` outputs.
template <int WarpRows, int WarpColumns, int WarpsAcross>
struct TiledGemm : TensorCoreGemm {
  static constexpr int threads = 4 * warp_size;
  static constexpr int warp_rows = WarpRows;
  static constexpr int warp_columns = WarpColumns;
  static constexpr int warps_across = WarpsAcross;
  static constexpr int tile_rows = WarpRows * 4 / WarpsAcross;
  static constexpr int tile_columns = WarpColumns * WarpsAcross;
  static constexpr int slice_bytes = 64;  // the terms of one stage
  static constexpr int stage_bytes = (tile_rows + tile_columns) * slice_bytes;
  // A small tile has little work to hide a copy's latency behind.
  static constexpr int stages = default_shared_bytes / stage_bytes;
};
using LargeTiles = TiledGemm<64, 64, 2>;
using SmallTiles = TiledGemm<32, 32, 2>;
using NarrowTiles = TiledGemm<32, 32, 1>;

// By sm_90's `wgmma`, for `stores_words` with no row sums. Two groups of four warps each take 64
// rows. Unsigned left bytes are multiplied as they are.
struct WarpgroupGemm : TensorCoreGemm {
  static constexpr int threads = 8 * warp_size;
  static constexpr int tile_rows = 128;
  static constexpr int tile_columns = 256;
  static constexpr int slice_bytes = 128;
  static constexpr int stage_bytes = (tile_rows + tile_columns) * slice_bytes;
  static constexpr int stages = 4;
};

// By `dp4a`, on interleaved columns. A team takes a run of columns in `RowsEach` rows.
template <int Lanes, int RowsEach>
struct DotGemm : ByteGemm, Teams<Lanes> {
  static constexpr int rows_each = RowsEach;

  Divisor row_groups;
};
using ShallowDots = DotGemm<1, 4>;
using DeepDots = DotGemm<warp_size, 1>;

// Packs a computed operand. Operands: its bytes, the packed words, and null or the endings of its
// columns. A team takes one column.
struct PackColumns : Teams<8> {
  PackedLayout layout;
  Divisor padded_columns;
  std::uint32_t columns = 0;
  std::uint32_t depth = 0;
  std::uint32_t column_stride = 0;
  std::uint32_t term_stride = 0;
  std::uint32_t flip = 0;
  // By column, with all but the share of the column's own sum.
  const ColumnEnding* requantizations = nullptr;
  std::uint32_t left_zero_point = 0;
};

// Operands: left bytes, output. A thread takes a run of one output pixel's channels.
struct DepthwiseGemm : IndependentThreads {
  Rows columns;
  Divisor multiplier;  // columns for each input channel
  std::uint32_t channels = 1;
  PlaneWindow window;
  Coding input;
  const std::int16_t* weights = nullptr;  // centred: [tap, padded column]
  const ColumnEnding* requantizations = nullptr;
  GemmOutput output;
};

// The same for a square window of `Size` with no multiplier, and channels in whole words. It loads
// all taps before it uses any. Padding holds the input's zero point, as for `ByteGemm`.
template <int Size>
struct SquareDepthwise : IndependentThreads {
  static constexpr int tap_pairs = (Size * Size + 1) / 2;

  Rows columns;
  PlaneWindow window;
  std::uint32_t flip = 0;
  std::uint32_t padding = 0;
  const std::int16_t* weights = nullptr;  // centred: [pair of taps, column, 2]
  const ColumnEnding* requantizations = nullptr;
  GemmOutput output;
};

// All other products: wide codes, floats, and volumes. Operands: left, right, output. A thread
// takes one output, and goes through its terms in order.
struct PlainGemm : IndependentThreads {
  struct Ending {
    std::int64_t integer_bias = 0;
    float multiplier = 1;
    float bias = 0;
  };

  GemmItems items;
  Divisor rows;
  Divisor columns;
  VolumeWindow window;
  bool is_exact = false;
  Coding left;
  Coding right;
  std::uint32_t left_term_stride = 1;
  std::uint32_t right_matrix_stride = 0;
  std::uint32_t right_column_stride = 0;
  std::uint32_t right_term_stride = 0;
  const Ending* requantizations = nullptr;
  std::uint32_t item_endings = 0;  // 0 where items share them
  GemmOutput output;
};

}  // namespace kvant::core::cuda
