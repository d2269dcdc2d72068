#include "backends/cuda/kernels/blocks.h"

#include "backends/cuda/kernels/quads.h"
#include "tensor/block_arithmetic.h"

namespace kvant::core::cuda {
namespace {

constexpr std::uint32_t low_nibbles = 0x0f0f0f0f;

// What a group's sum of products adds to an output, before the activations' scale.
KVANT_DEVICE float scaled_sum(const BlockProduct& product, std::uint32_t group, std::int32_t sum,
                              std::int32_t code_sum) {
  return scaled_group_sum(sum - product.zero * code_sum, product.scales[group]);
}

KVANT_DEVICE float add_group(const BlockProduct& product, std::uint32_t group, float scaled,
                             float scale, std::int32_t code_sum, float total) {
  total = fused_multiply_add(scaled, scale, total);
  if (product.offsets == nullptr) return total;
  return fused_multiply_add(product.offsets[group], scale * static_cast<float>(code_sum), total);
}

KVANT_DEVICE void store_output(const BlockProduct& product, const Addresses& addresses,
                               std::uint32_t row, std::uint32_t column, float total) {
  static_cast<float*>(addresses.at[2])[row * product.columns + column] =
      product.limits(total + product.bias[column]);
}

#ifndef KVANT_WITHOUT_TENSOR_CORES
// Adds half of a run, or with -1 all of it, to a lane's two rows of two columns.
KVANT_DEVICE void add_tile(const BlockProduct& product, int half, const LeftFragment& x,
                           std::uint32_t low, std::uint32_t high, const std::uint32_t (&runs)[2],
                           const RunFacts (&facts)[2], float (&totals)[4]) {
  SumFragment sums = {};
  multiply_matrices(sums, x, half == 1 ? 0 : low, half == 0 ? 0 : high);
  KVANT_UNROLLED
  for (int i = 0; i < 4; ++i) {
    const RunFacts& its = facts[i / 2];
    const std::uint32_t group = half < 0 ? runs[i % 2] : 2 * runs[i % 2] + half;
    const std::int32_t code_sum = (half != 1 ? its.sums[0] : 0) + (half != 0 ? its.sums[1] : 0);
    totals[i] = add_group(product, group, scaled_sum(product, group, sums[i], code_sum), its.scale,
                          code_sum, totals[i]);
  }
}
#endif

}  // namespace

KVANT_DEVICE void run(const QuantizeRuns& /*kernel*/, const Addresses& addresses,
                      std::uint32_t index) {
  std::int8_t* codes = static_cast<std::int8_t*>(addresses.at[1]) + index * run_terms;
  const float scale =
      quantize_run(static_cast<const float*>(addresses.at[0]) + index * run_terms, codes);
  std::int32_t low = 0;
  std::int32_t high = 0;
  for (int i = 0; i < run_terms / 2; ++i) {
    low += codes[i];
    high += codes[i + run_terms / 2];
  }
  static_cast<RunFacts*>(addresses.at[2])[index] = {
      scale, {static_cast<std::int16_t>(low), static_cast<std::int16_t>(high)}};
}
KVANT_KERNEL(QuantizeRuns)

KVANT_DEVICE void run(const BlockDots& kernel, const Addresses& addresses) {
  using Words = Quad<std::uint32_t>;
  const BlockProduct& product = kernel.product;
  const Team<BlockDots::lanes> team(kernel);
  const std::uint32_t row = team.task() / product.columns;
  const std::uint32_t column = team.task() % product.columns;
  const auto* inputs = static_cast<const Words*>(addresses.at[0]) + 2 * row * product.runs;
  const auto* facts = static_cast<const RunFacts*>(addresses.at[1]) + row * product.runs;
  float total = 0;
  for (std::uint32_t first = 0; first < product.runs; first += BlockDots::lanes) {
    const std::uint32_t own = min(first + team.lane(), product.runs - 1);
    const std::uint32_t at = column * product.runs + own;
    const std::uint32_t* codes = product.codes + std::size_t{at} * (product.has_nibbles ? 4 : 8);
    const auto low = load_aligned<Words>(codes);
    const Words high = product.has_nibbles ? low : load_aligned<Words>(codes + 4);
    const std::uint32_t mask = product.has_nibbles ? low_nibbles : ~0U;
    const int shift = product.has_nibbles ? 4 : 0;
    const auto x_low = load_aligned<Words>(inputs + 2 * own);
    const auto x_high = load_aligned<Words>(inputs + 2 * own + 1);
    std::int32_t sums[2] = {};
    KVANT_UNROLLED
    for (int i = 0; i < 4; ++i) {
      sums[0] = add_products(x_low.at[i], low.at[i] & mask, sums[0]);
      sums[1] = add_products(x_high.at[i], high.at[i] >> shift & mask, sums[1]);
    }
    const RunFacts mine = facts[own];
    const float earlier = product.has_halves ? scaled_sum(product, 2 * at, sums[0], mine.sums[0])
                                             : scaled_sum(product, at, sums[0] + sums[1],
                                                          mine.sums[0] + mine.sums[1]);
    const float later =
        product.has_halves ? scaled_sum(product, 2 * at + 1, sums[1], mine.sums[1]) : 0;
    for (std::uint32_t lane = 0; lane < BlockDots::lanes && first + lane < product.runs; ++lane) {
      const RunFacts its = facts[first + lane];
      const std::uint32_t run = column * product.runs + first + lane;
      const float scaled = team.value_of(lane, earlier);
      if (product.has_halves) {
        total = add_group(product, 2 * run, scaled, its.scale, its.sums[0], total);
        total = add_group(product, 2 * run + 1, team.value_of(lane, later), its.scale, its.sums[1],
                          total);
      } else {
        total = add_group(product, run, scaled, its.scale, its.sums[0] + its.sums[1], total);
      }
    }
  }
  if (team.leads()) store_output(product, addresses, row, column, total);
}
KVANT_KERNEL(BlockDots)

KVANT_DEVICE void run([[maybe_unused]] const BlockTiles& kernel,
                      [[maybe_unused]] const Addresses& addresses) {
#ifndef KVANT_WITHOUT_TENSOR_CORES
  constexpr int strips = BlockTiles::columns / 8;
  const BlockProduct& product = kernel.product;
  const Team<warp_size> team(kernel);
  // Neighbouring warps read the same weights.
  const std::uint32_t row_tiles = (product.rows + BlockTiles::rows - 1) / BlockTiles::rows;
  const std::uint32_t top = team.task() % row_tiles * BlockTiles::rows + team.lane() / 4;
  const std::uint32_t left = team.task() / row_tiles * BlockTiles::columns;
  const std::uint32_t word = team.lane() % 4;
  const std::uint32_t starts[2] = {min(top, product.rows - 1) * product.runs,
                                   min(top + 8, product.rows - 1) * product.runs};
  const auto run_of = [&](std::uint32_t column, std::uint32_t index) {
    return min(left + column, product.columns - 1) * product.runs + index;
  };
  const auto* inputs = static_cast<const std::uint32_t*>(addresses.at[0]) + word;
  float totals[strips][4] = {};
  for (std::uint32_t index = 0; index < product.runs; ++index) {
    const std::uint32_t* upper = inputs + std::size_t{starts[0] + index} * 8;
    const std::uint32_t* lower = inputs + std::size_t{starts[1] + index} * 8;
    const LeftFragment x = {upper[0], lower[0], upper[4], lower[4]};
    const auto* all_facts = static_cast<const RunFacts*>(addresses.at[1]) + index;
    const RunFacts facts[2] = {all_facts[starts[0]], all_facts[starts[1]]};
    KVANT_UNROLLED
    for (int strip = 0; strip < strips; ++strip) {
      const std::size_t at = run_of(strip * 8 + team.lane() / 4, index);
      const std::uint32_t first = product.codes[at * (product.has_nibbles ? 4 : 8) + word];
      const std::uint32_t low = product.has_nibbles ? first & low_nibbles : first;
      const std::uint32_t high =
          product.has_nibbles ? first >> 4 & low_nibbles : product.codes[at * 8 + 4 + word];
      const std::uint32_t runs[2] = {run_of(strip * 8 + word * 2, index),
                                     run_of(strip * 8 + word * 2 + 1, index)};
      add_tile(product, product.has_halves ? 0 : -1, x, low, high, runs, facts, totals[strip]);
      if (product.has_halves) add_tile(product, 1, x, low, high, runs, facts, totals[strip]);
    }
  }
  KVANT_UNROLLED
  for (int i = 0; i < 4 * strips; ++i) {
    const std::uint32_t row = top + i % 4 / 2 * 8;
    const std::uint32_t column = left + i / 4 * 8 + word * 2 + i % 2;
    if (team.stores() && row < product.rows && column < product.columns)
      store_output(product, addresses, row, column, totals[i / 4][i % 4]);
  }
#endif
}
KVANT_KERNEL(BlockTiles)

}  // namespace kvant::core::cuda
