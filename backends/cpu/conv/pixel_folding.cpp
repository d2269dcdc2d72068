#include "backends/cpu/conv/pixel_folding.h"

#include <cstring>

namespace kvant::core::cpu {
namespace {

ProblemShape folded_shape(ProblemShape shape, std::int64_t pixels) {
  if (shape.is_flat()) {
    shape.height.input = shape.height.output /= pixels;
    shape.width.input = shape.width.output = pixels;
  }
  shape.width.size += (pixels - 1) * shape.width.stride;
  shape.width.stride *= pixels;
  shape.width.output /= pixels;
  shape.columns *= pixels;
  return shape;
}

bool can_fold(const ProblemShape& shape, std::int64_t pixels) {
  if (shape.groups != 1 || shape.reversed || shape.width.dilation != 1) return false;
  return (shape.is_flat() ? shape.height : shape.width).output % pixels == 0;
}

// In vector instructions, for all pixels.
std::int64_t folding_cost(const ProblemShape& shape, const DotFormat& format) {
  constexpr std::int64_t ending = 8;
  const std::int64_t steps =
      shape.height.size * divide_up(shape.width.size * shape.channels, format.group);
  const std::int64_t vectors = divide_up(shape.columns, format.lanes);
  const std::int64_t partial_store = shape.columns % format.lanes == 0 ? 0 : 4;
  return shape.pixels() * (vectors * (2 * steps + ending) + partial_store);
}

Tensor spread_filters(const Tensor& filters, const ProblemShape& shape, const ProblemShape& folded,
                      const std::vector<std::int32_t>& zero_points) {
  Tensor wide(filters.dtype(), {folded.columns, folded.depth()});
  const std::int64_t row = shape.width.size * shape.channels;
  const std::int64_t wide_row = folded.width.size * shape.channels;
  for (std::int64_t column = 0; column < folded.columns; ++column) {
    auto* to = wide.data<std::uint8_t>() + column * folded.depth();
    const auto* from = filters.data<std::uint8_t>() + column % shape.columns * shape.depth();
    std::memset(to, zero_points[column % shape.columns], folded.depth());
    to += column / shape.columns * shape.width.stride * shape.channels;
    for (std::int64_t y = 0; y < shape.height.size; ++y)
      std::memcpy(to + y * wide_row, from + y * row, row);
  }
  return wide;
}

}  // namespace

std::int64_t fold_pixels(IntegerProblem& problem, const GemmKernels& kernels) {
  const ProblemShape shape = problem.shape;
  const DotFormat& format = kernels.format;
  std::int64_t best = 1;
  for (std::int64_t pixels = 2;
       pixels * shape.columns <= std::int64_t{format.lanes} * kernels.vectors &&
       can_fold(shape, pixels);
       pixels *= 2) {
    const ProblemShape folded = folded_shape(shape, pixels);
    if (folding_cost(folded, format) >= folding_cost(problem.shape, format)) continue;
    problem.shape = folded;
    best = pixels;
  }
  if (best == 1) return 1;

  problem.filters.view.folded_pixels = best;
  problem.filters.view.folded_stride = shape.width.stride;
  problem.filters.read = [read = problem.filters.read, shape, folded = problem.shape,
                          zeros = problem.columns->weight_zero_points] {
    return spread_filters(read().codes(), shape, folded, zeros);
  };
  std::vector<std::int32_t> zero_points;
  std::vector<Requantization> endings;
  for (std::int64_t column = 0; column < problem.shape.columns; ++column) {
    zero_points.push_back(problem.columns->weight_zero_points[column % shape.columns]);
    endings.push_back(problem.columns->requantizations[column % shape.columns]);
  }
  problem.columns = std::make_shared<const ColumnConstants>(zero_points, endings);
  return best;
}

}  // namespace kvant::core::cpu
