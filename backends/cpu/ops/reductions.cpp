#include <algorithm>

#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/core/float_kernel.h"
#include "layers/math/reduce.h"
#include "layers/nn/pooling.h"
#include "tensor/summation.h"

// The reductions that pooling kernels do badly or not at all: sums along the last axes, and
// extremes that pass NaN on or give their place.
namespace kvant::core::cpu {
namespace {

// A kernel on floats. `fold(input, output, lines, scratch)` takes some of the outer lines.
using Fold = std::function<void(const float*, void*, std::int64_t, float*)>;

KVANT_SETUP Kernel fold_lines(Context& context, const char* name, const AxisRows& lines,
                              std::int64_t output_bytes, const Fold& fold) {
  const std::int64_t size = lines.length * lines.inner;
  const ParallelFor parallel(context, static_cast<double>(lines.outer * size) / 3);
  const std::int64_t piece =
      parallel.piece(lines.outer, max<std::int64_t>(4 * stream_piece / size, 8), 8);
  Kernel kernel{.name = name};
  const auto scratch = parallel.reserve<float>(kernel, piece * (lines.length / sum_block + 1));
  kernel.run = [=](const Buffers& buffers) {
    parallel.run_pieces(lines.outer, piece,
                        [&](std::int64_t first, std::int64_t count, int thread) {
                          fold(buffers.input<float>(0) + first * size,
                               buffers.output<std::byte>() + first * lines.inner * output_bytes,
                               count, scratch.in(buffers, thread));
                        });
  };
  return kernel;
}

// Each sum is one chain, so eight run side by side. Run i starts at `start(i)`.
template <class Start>
void add_runs(const Start& start, std::int64_t runs, std::int64_t terms, float* sums) {
  constexpr int ways = 8;
  for (std::int64_t first = 0; first < runs; first += ways) {
    const float* lines[ways];
    float totals[ways] = {};
    for (int i = 0; i < ways; ++i) lines[i] = start(min(first + i, runs - 1));
    for (std::int64_t k = 0; k < terms; ++k) {
#pragma GCC unroll 8
      for (int i = 0; i < ways; ++i) totals[i] += lines[i][k];
    }
    std::copy_n(totals, min<std::int64_t>(ways, runs - first), sums + first);
  }
}

// Each line's `blocked_sum`.
void sum_lines(const float* x, std::int64_t lines, std::int64_t length, float* scratch,
               float* sums) {
  const std::int64_t whole = length / sum_block;
  const std::int64_t rest = length % sum_block;
  add_runs([=](std::int64_t i) { return x + i * length + whole * sum_block; }, lines, rest, sums);
  add_runs([=](std::int64_t i) { return x + i * sum_block + (rest > 0 ? i / whole * rest : 0); },
           lines * whole, sum_block, scratch);
  for (std::int64_t line = 0; line < lines; ++line, scratch += whole) {
    for (std::int64_t blocks = whole; blocks > 0; blocks /= 2) {
      if (blocks % 2 != 0) sums[line] = scratch[blocks - 1] + sums[line];
      for (std::int64_t i = 0; i < blocks / 2; ++i)
        scratch[i] = scratch[2 * i] + scratch[2 * i + 1];
    }
  }
}

// Floats add this many 16-bit codes exactly.
float sum_of_codes(const MicroKernels& kernels, const float* steps, std::int64_t length) {
  constexpr std::int64_t together = 256;
  double sum = 0;
  for (std::int64_t at = 0; at < length; at += together)
    sum += kernels.sum(steps + at, as_count(min(together, length - at)));
  return static_cast<float>(sum);
}

// Of those that are not NaN. A zero may have either sign.
float extreme_real(const MicroKernels& kernels, bool is_max, const float* x, std::int64_t length) {
  const FloatRange range = kernels.widen_range({infinity, -infinity}, x, as_count(length));
  return is_max ? range.highest : range.lowest;
}

std::int64_t first_place_of(float value, const float* x, std::int64_t length) {
  constexpr std::int64_t block = 32;
  std::int64_t at = 0;
  for (; at + block <= length; at += block) {
    int found = 0;
    for (std::int64_t i = 0; i < block; ++i) found |= x[at + i] == value ? -1 : 0;
    if (found != 0) break;
  }
  while (x[at] != value) ++at;
  return at;
}

float extreme_of_line(const MicroKernels& kernels, bool is_max, const float* x,
                      std::int64_t length) {
  if (is_nan(kernels.sum(x, as_count(length))) &&
      std::any_of(x, x + length, [](float term) { return is_nan(term); }))
    return not_a_number();
  const float extreme = extreme_real(kernels, is_max, x, length);
  return extreme != 0 ? extreme : x[first_place_of(0, x, length)];
}

KVANT_SETUP Kernel prepare_extreme(Context& context, bool is_max, const AxisRows& lines) {
  const MicroKernels& kernels = context.kernels;
  return fold_lines(
      context, is_max ? "float max" : "float min", lines, 4,
      [=, &kernels](const float* x, void* output, std::int64_t count, float* /*scratch*/) {
        auto* y = static_cast<float*>(output);
        for (; count > 0; --count, x += lines.length * lines.inner, y += lines.inner) {
          if (lines.inner == 1) {
            *y = extreme_of_line(kernels, is_max, x, lines.length);
            continue;
          }
          std::copy_n(x, lines.inner, y);
          for (std::int64_t k = 1; k < lines.length; ++k)
            kernels.binary(is_max ? BinaryOp::maximum : BinaryOp::minimum, {-infinity, infinity}, y,
                           x + k * lines.inner, y, as_count(lines.inner));
        }
      });
}

KVANT_SETUP Kernel prepare_sum(Context& context, const Operands& operands, const AxisRows& lines,
                               std::int64_t divisor) {
  const TensorType& input = operands.input(0);
  const TensorType& output = operands.output();
  const bool sums_codes = input.quant && output.quant;
  const float multiplier = average_multiplier(input, output, divisor);
  const auto fold = [=, &kernels = context.kernels, length = lines.length](
                        const float* x, void* results, std::int64_t count, float* scratch) {
    auto* y = static_cast<float*>(results);
    if (!sums_codes) sum_lines(x, count, length, scratch, y);
    for (std::int64_t i = 0; i < count; ++i)
      y[i] = sums_codes ? sum_of_codes(kernels, x + i * length, length) * multiplier
                        : y[i] / static_cast<float>(divisor);
  };
  return through_floats(context, {sums_codes ? in_steps(input) : input},
                        sums_codes ? in_steps(output) : output,
                        fold_lines(context, "float sum", lines, 4, fold));
}

KVANT_SETUP Kernel prepare_arg_extreme(Context& context, bool is_max, const AxisRows& lines,
                                       bool is_wide) {
  return fold_lines(context, "float arg max", lines, is_wide ? 8 : 4,
                    [=, &kernels = context.kernels](const float* x, void* places,
                                                    std::int64_t count, float* /*scratch*/) {
                      for (std::int64_t i = 0; i < count; ++i, x += lines.length) {
                        // Nothing overtakes a NaN that comes first.
                        const std::int64_t place =
                            is_nan(x[0])
                                ? 0
                                : first_place_of(extreme_real(kernels, is_max, x, lines.length), x,
                                                 lines.length);
                        if (is_wide) {
                          static_cast<std::int64_t*>(places)[i] = place;
                        } else {
                          static_cast<std::int32_t*>(places)[i] = static_cast<std::int32_t>(place);
                        }
                      }
                    });
}

// Nothing, unless it reduces reals over axes that are neighbours.
KVANT_SETUP std::optional<AxisRows> neighbouring_axes(const Reduce* reduce,
                                                      const Operands& operands) {
  if (reduce == nullptr || reduce->axes.empty() || !reduce->has_neighbouring_axes() ||
      operands.input(0).count() == 0 || !is_streamable(operands.input(0)) ||
      !is_streamable(operands.output()))
    return std::nullopt;
  return AxisRows(operands.input(0).shape, reduce->axes.front(), reduce->axes.back() + 1);
}

}  // namespace

KVANT_SETUP KernelFactory line_sum_operator(const Layer& layer, const Operands& operands) {
  const auto* reduce = layer.as<Reduce>();
  const auto lines = neighbouring_axes(reduce, operands);
  if (!lines || lines->inner != 1 ||
      (reduce->kind != Reduce::Kind::sum && reduce->kind != Reduce::Kind::mean))
    return {};
  return [=, &operands](Context& context) {
    return prepare_sum(context, operands, *lines,
                       reduce->kind == Reduce::Kind::mean ? lines->length : 1);
  };
}

KVANT_SETUP KernelFactory extreme_operator(const Layer& layer, const Operands& operands) {
  if (const auto* extreme = layer.as<ArgExtreme>()) {
    const TensorType& input = operands.input(0);
    const AxisRows lines(input.shape, extreme->axis);
    if (extreme->last_of_equals || lines.inner != 1 || !is_streamable(input) || input.count() == 0)
      return {};
    return [=, &input, is_wide = operands.output().dtype == DType::int64](Context& context) {
      // The places pass through as they are.
      return through_floats(context, {input}, {},
                            prepare_arg_extreme(context, !extreme->smallest, lines, is_wide));
    };
  }
  const auto* reduce = layer.as<Reduce>();
  const auto lines = neighbouring_axes(reduce, operands);
  if (!lines || (reduce->kind != Reduce::Kind::max && reduce->kind != Reduce::Kind::min)) return {};
  return [=, &operands](Context& context) {
    return through_floats(context, {operands.input(0)}, operands.output(),
                          prepare_extreme(context, reduce->kind == Reduce::Kind::max, *lines));
  };
}

}  // namespace kvant::core::cpu
