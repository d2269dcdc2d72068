#include "backends/cuda/kernels/gemm.h"
#include "backends/cuda/kernels/threads.h"

#ifndef KVANT_WITHOUT_TENSOR_CORES
#include "backends/cuda/kernels/tile_output.h"

namespace kvant::core::cuda {
namespace {

KVANT_DEVICE std::uint32_t lane_index() { return thread_index() % warp_size; }
KVANT_DEVICE std::uint32_t warp_index() { return thread_index() / warp_size; }

// One warp's outputs, by `mma`.
template <class Tiles>
class WarpSums {
 public:
  KVANT_DEVICE void add_slice(const Tiles& kernel, const std::uint8_t* stage) {
    const std::uint32_t lane = lane_index();
    KVANT_UNROLLED
    for (int chunk = 0; chunk < Tiles::slice_bytes / chunk_bytes; chunk += 2) {
      // Each load takes two fragments' columns, both halves of the one and then of the other.
      std::uint32_t right[across / 2][4];
      KVANT_UNROLLED
      for (int n = 0; n < across / 2; ++n) {
        const std::uint32_t line =
            Tiles::tile_rows + first_line() + n * 16 + lane / 16 * 8 + lane % 8;
        load_matrices(right[n], stage + staged_at<Tiles>(line, chunk + lane / 8 % 2));
      }
      LeftFragment left[down];
      KVANT_UNROLLED
      for (int m = 0; m < down; ++m) {
        load_matrices(
            left[m], stage + staged_at<Tiles>(first_row() + m * 16 + lane % 16, chunk + lane / 16));
        KVANT_UNROLLED
        for (std::uint32_t& word : left[m]) word ^= kernel.flip;
      }
      multiply(left, right);
      if (!kernel.needs_row_sums) continue;
      KVANT_UNROLLED
      for (int m = 0; m < down; ++m)
        multiply_matrices(row_sums_[m], left[m], word_of_ones, word_of_ones);
    }
  }

  KVANT_DEVICE void store(const Tiles& kernel, const Addresses& addresses, const TilePlace& tile,
                          const ColumnEnding* endings) const {
    const TileOutput<down, across> output(kernel, addresses, tile, first_row(), first_line());
    kernel.stores_words ? output.store_words(sums_, row_sums_, endings)
                        : output.store_any(sums_, row_sums_);
  }

 private:
  static constexpr int down = Tiles::warp_rows / 16;
  static constexpr int across = Tiles::warp_columns / 8;

  KVANT_DEVICE static std::uint32_t first_row() {
    return warp_index() / Tiles::warps_across * Tiles::warp_rows;
  }
  KVANT_DEVICE static std::uint32_t first_line() {
    return warp_index() % Tiles::warps_across * Tiles::warp_columns;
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

  SumFragment sums_[down][across] = {};
  SumFragment row_sums_[down] = {};
};

template <class Tiles>
KVANT_DEVICE void multiply_tile(const Tiles& kernel, const Addresses& addresses) {
  const TilePlace tile = TilePlace::of(kernel);
  if (tile.row >= kernel.items.rows) return;
  constexpr std::uint32_t ahead = Tiles::stages - 1;
  SliceCopier<Tiles> copier(kernel, addresses, tile);
  KVANT_ROLLED
  for (std::uint32_t slice = 0; slice < ahead; ++slice) copier.fetch(slice);

  WarpSums<Tiles> sums;
  KVANT_ROLLED
  for (std::uint32_t slice = 0;; ++slice) {
    wait_for_copies<ahead - 1>();
    // This slice has now arrived for all, and all are done with the stage of the one before.
    synchronize_block();
    if (slice == copier.slices()) break;
    copier.fetch(slice + ahead);
    sums.add_slice(kernel, copier.stage_of(slice));
  }
  sums.store(kernel, addresses, tile, copier.endings());
}

#ifndef KVANT_WITHOUT_WARPGROUPS
// Each slice's product is queued while the one before still runs, so two stages are in use.
template <bool IsLeftUnsigned>
KVANT_DEVICE void add_slices(SliceCopier<WarpgroupGemm>& copier, WarpgroupSums& sums) {
  constexpr std::uint32_t ahead = WarpgroupGemm::stages - 2;
  constexpr std::uint32_t line_bytes = WarpgroupGemm::slice_bytes;
  KVANT_ROLLED
  for (std::uint32_t slice = 0; slice < ahead; ++slice) copier.fetch(slice);
  KVANT_ROLLED
  for (std::uint32_t slice = 0; slice < copier.slices(); ++slice) {
    wait_for_copies<ahead - 1>();
    publish_shared_memory();
    synchronize_block();
    const std::uint8_t* stage = copier.stage_of(slice);
    start_product<IsLeftUnsigned>(sums, stage + std::size_t{warp_index() / 4} * 64 * line_bytes,
                                  stage + std::size_t{WarpgroupGemm::tile_rows} * line_bytes);
    copier.fetch(slice + ahead);
    wait_for_products<1>(sums);
  }
  wait_for_copies<0>();
  synchronize_block();
  wait_for_products<0>(sums);
}

KVANT_DEVICE void multiply_by_warpgroups(const WarpgroupGemm& kernel, const Addresses& addresses) {
  const TilePlace tile = TilePlace::of(kernel);
  if (tile.row >= kernel.items.rows) return;
  SliceCopier<WarpgroupGemm> copier(kernel, addresses, tile);
  WarpgroupSums sums[1] = {};
  kernel.flip != 0 ? add_slices<true>(copier, sums[0]) : add_slices<false>(copier, sums[0]);
  TileOutput<1, 32>(kernel, addresses, tile, warp_index() * 16, 0)
      .store_words(sums, {}, copier.endings());
}
#endif

}  // namespace
}  // namespace kvant::core::cuda
#endif

// The host never launches a kernel that is empty for its GPU.
namespace kvant::core::cuda {

template <int WarpRows, int WarpColumns, int WarpsAcross>
KVANT_DEVICE void run([[maybe_unused]] const TiledGemm<WarpRows, WarpColumns, WarpsAcross>& kernel,
                      [[maybe_unused]] const Addresses& addresses) {
#ifndef KVANT_WITHOUT_TENSOR_CORES
  multiply_tile(kernel, addresses);
#endif
}
KVANT_KERNEL(LargeTiles)
KVANT_KERNEL(SmallTiles)
KVANT_KERNEL(NarrowTiles)

KVANT_DEVICE void run([[maybe_unused]] const WarpgroupGemm& kernel,
                      [[maybe_unused]] const Addresses& addresses) {
#ifndef KVANT_WITHOUT_WARPGROUPS
  multiply_by_warpgroups(kernel, addresses);
#endif
}
KVANT_KERNEL(WarpgroupGemm)

}  // namespace kvant::core::cuda
