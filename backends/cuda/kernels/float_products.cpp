#include "backends/cuda/kernels/float_products.h"

#include "backends/cuda/kernels/quads.h"
#include "backends/cuda/kernels/team_sum.h"

namespace kvant::core::cuda {

KVANT_DEVICE void run(const FloatTiles& kernel, const Addresses& addresses) {
  constexpr std::uint32_t side = FloatTiles::side;
  constexpr std::uint32_t slice = FloatTiles::slice;
  const PlainGemm& product = kernel.product;
  std::uint32_t item = block_index();
  const std::uint32_t first_column = kernel.column_tiles.take(item) * side;
  const std::uint32_t first_row = kernel.row_tiles.take(item) * side;
  const Walk::Offsets start = product.items.starts(item);
  const float* left = static_cast<const float*>(addresses.at[0]) + start.first;
  const float* right =
      static_cast<const float*>(addresses.at[1]) + start.second * product.right_matrix_stride;
  auto* lefts = reinterpret_cast<float*>(shared_memory());
  float* rights = lefts + slice * FloatTiles::pitch;
  const std::uint32_t rows = product.rows.value();
  const std::uint32_t columns = product.columns.value();
  const std::uint32_t depth = product.items.channels;
  const std::uint32_t down = thread_index() / 16 * 4;
  const std::uint32_t across = thread_index() % 16 * 4;
  float sums[4][4] = {};
  for (std::uint32_t first = 0; first < depth; first += slice) {
    for (std::uint32_t i = thread_index(); i < slice * side; i += FloatTiles::threads) {
      lefts[i % slice * FloatTiles::pitch + i / slice] =
          left[min(first_row + i / slice, rows - 1) * product.items.pixel_stride +
               min(first + i % slice, depth - 1) * product.left_term_stride];
      rights[i / side * FloatTiles::pitch + i % side] =
          right[min(first_column + i % side, columns - 1) * product.right_column_stride +
                min(first + i / side, depth - 1) * product.right_term_stride];
    }
    synchronize_block();
    for (std::uint32_t term = 0; term < slice && first + term < depth; ++term) {
      const auto a = load_aligned<Quad<float>>(lefts + term * FloatTiles::pitch + down);
      const auto b = load_aligned<Quad<float>>(rights + term * FloatTiles::pitch + across);
      KVANT_UNROLLED
      for (int i = 0; i < 16; ++i)
        sums[i / 4][i % 4] = fused_multiply_add(a.at[i / 4], b.at[i % 4], sums[i / 4][i % 4]);
    }
    synchronize_block();
  }
  KVANT_UNROLLED
  for (int i = 0; i < 16; ++i) {
    const std::uint32_t row = first_row + down + i / 4;
    const std::uint32_t column = first_column + across + i % 4;
    if (row >= rows || column >= columns) continue;
    static_cast<float*>(addresses.at[2])[product.items.target(item, row, {column}).first] =
        product.output.limits(sums[i / 4][i % 4] + product.requantizations[column].bias);
  }
}
KVANT_KERNEL(FloatTiles)

KVANT_DEVICE void run(const FindRanges& kernel, const Addresses& addresses) {
  const Team<warp_size> team(kernel);
  const float* x = static_cast<const float*>(addresses.at[0]) + team.task() * kernel.length;
  float lowest = 0;
  float highest = 0;
  visit_share(team, kernel.length, [&](std::uint32_t i) {
    lowest = min(lowest, x[i]);
    highest = max(highest, x[i]);
  });
  lowest = team.fold(lowest, [](float a, float b) { return min(a, b); });
  highest = team.fold(highest, [](float a, float b) { return max(a, b); });
  const Quantize found = dynamic_quantizer(lowest, highest);
  if (team.leads())
    static_cast<RunRange*>(addresses.at[1])[team.task()] = {found.scale, found.rounding.zero_point};
}
KVANT_KERNEL(FindRanges)

KVANT_DEVICE void run(const QuantizeByRange& kernel, const Addresses& addresses,
                      std::uint32_t index) {
  const RunRange range =
      static_cast<const RunRange*>(addresses.at[1])[kernel.length.quotient(index)];
  const Quantize quantize{range.scale, {range.zero_point, 0, 255}};
  static_cast<std::int8_t*>(addresses.at[2])[index] =
      static_cast<std::int8_t>(quantize(static_cast<const float*>(addresses.at[0])[index]) - 128);
}
KVANT_KERNEL(QuantizeByRange)

KVANT_DEVICE void run(const ScaleByRange& kernel, const Addresses& addresses, std::uint32_t index) {
  std::uint32_t row = index;
  const ScaleByRange::Column column = kernel.by_column[kernel.columns.take(row)];
  const RunRange range =
      static_cast<const RunRange*>(addresses.at[1])[kernel.run_rows.quotient(row)];
  const std::int64_t total = static_cast<const std::int32_t*>(addresses.at[0])[index] +
                             std::int64_t{128 - range.zero_point} * column.weight_sum;
  const auto multiplier =
      static_cast<float>(double{range.scale} * column.scale / kernel.output_scale);
  const float steps = scale_sum(static_cast<float>(total), multiplier, column.bias);
  const GemmOutput& output = kernel.output;
  store_step(output.coding, addresses.at[2], index,
             output.coding.is_float ? output.limits(steps) : steps);
}
KVANT_KERNEL(ScaleByRange)

}  // namespace kvant::core::cuda
