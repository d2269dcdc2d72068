#include "backends/cpu/drivers/integer_problem.h"

#include <algorithm>

namespace kvant::core::cpu {

std::string IntegerProblem::packed_layout(std::string_view kind, const DotFormat& format) const {
  std::string layout =
      text(kind, " ", filters.layout, " ", weight_dtype,
           to_text(Ints{format.lanes, format.group, format.element_bytes, format.lowest_weight,
                        format.lowest_weight, shape.columns, shape.groups, shape.height.size,
                        shape.width.size, shape.channels}));
  const auto& zeros = weight_zero_points;
  const bool uniform =
      std::adjacent_find(zeros.begin(), zeros.end(), std::not_equal_to()) == zeros.end();
  for (std::size_t i = 0; i < (uniform ? 1 : zeros.size()); ++i)
    layout += static_cast<char>(zeros[i]);
  return layout;
}

PreparedSums prepare_sums(Context& context, Kernel& kernel, IntegerProblem problem) {
  if (reads_weights_in_place(context.kernels, problem.shape, problem.filters))
    return prepare_matvec_sums(context, kernel, problem);
  return problem.shape.is_depthwise() ? prepare_depthwise_sums(context, kernel, problem)
                                      : prepare_gemm_sums(context, kernel, std::move(problem));
}

ColumnArrays::ColumnArrays(const IntegerProblem& problem, const DotFormat& format,
                           const std::vector<std::int32_t>& column_sums, std::int64_t repeats)
    : codes_(problem.output) {
  const std::int64_t columns = problem.shape.columns;
  const std::int64_t bytes = round_up(columns * repeats * 4, byte_alignment);
  const Bytes all = Bytes::allocate(3 * bytes);
  start_ = all.slice(0, bytes);
  multiplier_ = all.slice(bytes, bytes);
  bias_ = all.slice(2 * bytes, bytes);
  const std::int64_t zero_point = FormattedInput(problem.input, format).zero_point;
  for (std::int64_t first = 0; first < columns * repeats; first += columns) {
    for (std::int64_t c = 0; c < columns; ++c) {
      const SumEnding& ending = problem.endings[c];
      // This may wrap around, as may the sum on its way to a result that fits.
      start_.as<std::int32_t>()[first + c] =
          static_cast<std::int32_t>(ending.integer_bias - zero_point * column_sums[c]);
      multiplier_.as<float>()[first + c] = ending.multiplier;
      bias_.as<float>()[first + c] = ending.bias;
      has_bias_ = has_bias_ || ending.bias != 0;
    }
  }
}

}  // namespace kvant::core::cpu
