#include "backends/cpu/conv/winograd_packing.h"

#include <algorithm>

namespace kvant::core::cpu {
namespace {

using TapFactors = std::int16_t[3];
constexpr TapFactors small_tile_factors[] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
constexpr TapFactors large_tile_factors[] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                             {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};

[[gnu::noinline]] void combine_taps(const TapFactors& factors, const std::int16_t* taps,
                                    std::int64_t stride, std::int64_t count,
                                    std::int16_t* __restrict output) {
  const auto [first, second, third] = factors;
  for (std::int64_t i = 0; i < count; ++i) {
    output[i] = static_cast<std::int16_t>(first * taps[i] + second * taps[stride + i] +
                                          third * taps[2 * stride + i]);
  }
}

}  // namespace

bool fits_winograd(const IntegerProblem& problem, int tile) {
  const auto [lowest, highest] = std::minmax_element(problem.columns->weight_zero_points.begin(),
                                                     problem.columns->weight_zero_points.end());
  const std::int64_t largest_weight = max(highest_code(problem.weight_dtype) - *lowest,
                                          *highest - lowest_code(problem.weight_dtype));
  const std::int64_t growth = tile == 2 ? 3 * 3 : 12 * 12;
  const std::int64_t limit = tile == 2 ? 1 << 29 : 1 << 25;
  return growth * largest_weight <= INT16_MAX &&
         (255 * largest_weight * problem.shape.depth() < limit ||
          largest_sum(problem.filters, problem.columns->weight_zero_points) < limit);
}

PackedPanels pack_winograd(const IntegerProblem& problem, int tile, const GemmKernels& kernels,
                           const std::vector<Panel>& panels, WeightCache& cache) {
  const QuantizedTensor filters = problem.filters.read();
  const std::int64_t channels = problem.shape.channels;
  const ByteMatrix matrix{filters.codes().data<std::uint8_t>(),
                          problem.weight_dtype,
                          problem.columns->weight_zero_points.data(),
                          9 * channels,
                          1,
                          9,
                          channels};
  const std::int64_t side = tile + 2;
  const TapFactors* factors = tile == 2 ? small_tile_factors : large_tile_factors;
  const std::int64_t vector = vector_bytes(kernels.format, 1, channels) / 2;
  PackedPanels packed{cache.allocate(total_vectors(panels) * side * side * vector * 2),
                      std::vector<std::int32_t>(problem.shape.columns)};
  const PanelPacker packer(kernels, 9, channels);
  const Bytes scratch = Bytes::allocate((9 + 3) * vector * kernels.vectors * 2);
  for (const Panel& panel : panels) {
    const std::int64_t plane = panel.vectors * vector;
    auto* taps = scratch.as<std::int16_t>();
    std::int16_t* row = taps + 9 * plane;
    std::fill_n(taps, 9 * plane, 0);
    packer.pack(matrix, panel, scratch.data(), packed.column_sums.data());
    auto* output = packed.panels.as<std::int16_t>() + panel.vectors_before * side * side * vector;
    for (std::int64_t y = 0; y < side; ++y) {
      combine_taps(factors[y], taps, 3 * plane, 3 * plane, row);
      for (std::int64_t x = 0; x < side; ++x, output += plane)
        combine_taps(factors[x], row, plane, plane, output);
    }
  }
  return packed;
}

}  // namespace kvant::core::cpu
