#include "backends/cpu/gemm/integer_problem.h"

#include <algorithm>

namespace kvant::core::cpu {
namespace {

constexpr const IntegerAlgorithm* integer_algorithms[] = {&matvec_algorithm, &depthwise_algorithm,
                                                          &winograd_algorithm, &checked_algorithm,
                                                          &gemm_algorithm};

}  // namespace

bool IntegerProblem::has_one_weight_zero_point() const {
  const std::vector<std::int32_t>& zeros = columns->weight_zero_points;
  return std::equal(zeros.begin() + 1, zeros.end(), zeros.begin());
}

IntegerWeightsKey IntegerProblem::weights_key(const DotFormat& format) const {
  return {filters.view,
          weight_dtype,
          format,
          {shape.columns, shape.groups, shape.height.size, shape.width.size, shape.channels},
          has_one_weight_zero_point() ? std::vector{columns->weight_zero_points[0]}
                                      : columns->weight_zero_points};
}

double gemm_cycles(const ProblemShape& shape, const DotFormat& format, std::size_t weight_bytes) {
  const auto outputs = static_cast<double>(shape.batch * shape.pixels() * shape.columns);
  return (shape.multiply_accumulates() / format.group / 2 + 2 * outputs) / format.lanes +
         static_cast<double>(weight_bytes) / 32;
}

KVANT_SETUP PreparedGemm prepare_algorithm(Context& context, Kernel& kernel,
                                           const IntegerProblem& problem) {
  for (const IntegerAlgorithm* algorithm : integer_algorithms) {
    if (context.packing > algorithm->packing ||
        !algorithm->suits(context.kernels, problem.shape, problem.filters))
      continue;
    if (auto sums = algorithm->prepare(context, kernel, problem)) return std::move(*sums);
  }
  fail(Fault::unsupported, "no algorithm takes it");
}

std::int64_t packed_bytes(const MicroKernels& kernels, const ProblemShape& shape,
                          const Filters& filters) {
  for (const IntegerAlgorithm* algorithm : integer_algorithms) {
    if (algorithm->suits(kernels, shape, filters)) return algorithm->packed_bytes(kernels, shape);
  }
  return 0;
}

ColumnArrays::ColumnArrays(const IntegerProblem& problem, const DotFormat& format,
                           const std::vector<std::int32_t>& column_sums, std::int64_t repeats)
    : codes_(problem.output) {
  const std::int64_t columns = problem.shape.columns;
  const std::int64_t bytes = round_up(columns * repeats * 4, byte_alignment);
  const std::int64_t zero_point = FormattedInput(problem.input, format).zero_point;
  const std::vector<Requantization>& endings = problem.columns->requantizations;
  const auto make = [&] {
    const Bytes all = Bytes::allocate(3 * bytes);
    auto* starts = all.as<std::int32_t>();
    float* multipliers = all.as<float>() + bytes / 4;
    float* biases = multipliers + bytes / 4;
    for (std::int64_t first = 0; first < columns * repeats; first += columns) {
      for (std::int64_t c = 0; c < columns; ++c) {
        // This may wrap around, as may the sum on its way to a result that fits.
        starts[first + c] =
            static_cast<std::int32_t>(endings[c].integer_bias - zero_point * column_sums[c]);
        multipliers[first + c] = endings[c].multiplier;
        biases[first + c] = endings[c].bias;
      }
    }
    return all;
  };
  const Bytes all = problem.columns->table(
      {ColumnConstants::TableKey::Kind::column_terms, zero_point, repeats}, column_sums, make);
  start_ = all.slice(0, bytes);
  multiplier_ = all.slice(bytes, bytes);
  bias_ = all.slice(2 * bytes, bytes);
  has_bias_ = codes_ && std::ranges::any_of(endings, [](const auto& one) { return one.bias != 0; });
}

}  // namespace kvant::core::cpu
