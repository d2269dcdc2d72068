#include <cstring>

#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/packing.h"

// One row times large weights is bound by reading them, whatever their layout. So they are read
// where they lie, and take no second copy.
namespace kvant::core::cpu {

namespace {

std::vector<std::int32_t> column_sums_in_place(const MicroKernels& kernels, const Tensor& filters,
                                               const std::vector<std::int32_t>& zero_points) {
  const Count columns = std::ssize(zero_points);
  const Count depth = as_count(filters.count() / columns);
  const std::uint8_t flip = flip_to_unsigned(filters.dtype()) ^ 0x80;
  std::vector<std::int32_t> sums(columns);
  std::vector<std::uint8_t> ones(depth, 1);
  ones.resize(depth + read_slack);
  kernels.matvec(ones.data(), filters.data<std::uint8_t>(), flip, depth, columns, sums.data());
  for (Count c = 0; c < columns; ++c)
    sums[c] += static_cast<std::int32_t>(depth * (flip - zero_points[c]));
  return sums;
}

bool reads_weights_in_place(const MicroKernels& kernels, const ProblemShape& shape,
                            const Filters& filters) {
  return kernels.matvec != nullptr && shape.is_flat() && shape.batch * shape.pixels() == 1 &&
         shape.groups == 1 && shape.depth() >= 256 && shape.depth() * shape.columns >= (1 << 17) &&
         filters.view.is_as_stored() && is_8_bit(filters.source.dtype());
}

KVANT_SETUP std::optional<PreparedGemm> prepare_matvec(Context& context, Kernel& kernel,
                                                       const IntegerProblem& problem) {
  // The packed form is as quick, and where another shape needs it, it can be the only one.
  const auto range = PageRange::of(problem.filters.source.bytes());
  if (range && !range->is_pinned() &&
      (context.weights->expects_other_shapes() || range->is_evicted()))
    return std::nullopt;
  const MicroKernels& kernels = context.kernels;
  const auto depth = as_count(problem.shape.depth());
  const std::int64_t columns = problem.shape.columns;
  const Tensor weights = problem.filters.source;
  weights.data();  // pins them now, not in a run
  const std::uint8_t flip = flip_to_unsigned(problem.weight_dtype) ^ 0x80;
  const DotFormat& format = kernels.matvec_format;
  // They only take out the input's zero point, and cost a pass over the weights.
  const auto column_sums =
      !problem.input_varies && FormattedInput(problem.input, format).zero_point == 0
          ? std::make_shared<const std::vector<std::int32_t>>(columns)
          : context.weights->get(weights, problem.weights_key({}), [&] {
              return column_sums_in_place(kernels, weights, problem.columns->weight_zero_points);
            });
  const ParallelFor parallel(context, static_cast<double>(depth * columns) / 24);
  const auto row = kernel.reserve<std::byte>(depth + 2 * std::int64_t{read_slack});
  const auto run = [=, &kernels, input = FormattedInput(problem.input, format),
                    terms = ColumnArrays(problem, format, *column_sums),
                    factors = row_sum_factors(format, problem.weight_dtype,
                                              problem.columns->weight_zero_points)](
                       const Buffers& buffers, const IntegerCall& call) {
    auto* codes = reinterpret_cast<std::uint8_t*>(row.in(buffers));
    std::int32_t row_sum = 0;
    for (Count k = 0; k < depth; ++k) {
      codes[k] = static_cast<const std::uint8_t*>(call.input)[k] ^ input.flip;
      row_sum +=
          kernels.matvec_format.signed_activations ? static_cast<std::int8_t>(codes[k]) : codes[k];
    }
    std::memset(codes + depth, 0, read_slack);
    parallel.run_pieces(columns, parallel.piece(columns, 256, 16),
                        [&](std::int64_t first, std::int64_t count, int /*thread*/) {
                          std::int32_t* sums = static_cast<std::int32_t*>(call.output) + first;
                          kernels.matvec(codes, weights.data<std::uint8_t>() + first * depth, flip,
                                         depth, as_count(count), sums);
                          for (std::int64_t c = 0; c < count; ++c) {
                            const std::int64_t factor = factors.empty() ? 0 : factors[first + c];
                            sums[c] = static_cast<std::int32_t>(sums[c] + factor * row_sum +
                                                                terms.from(first).start[c]);
                          }
                          if (call.after != nullptr) (*call.after)(buffers, {0, 1, first, count});
                        });
  };
  return PreparedGemm{"matvec", run, *column_sums};
}

}  // namespace

const IntegerAlgorithm matvec_algorithm = {
    reads_weights_in_place,
    [](const MicroKernels&, const ProblemShape&) { return std::int64_t{0}; }, prepare_matvec};

}  // namespace kvant::core::cpu
