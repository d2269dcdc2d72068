#include <algorithm>

#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/core/float_kernel.h"
#include "layers/math/reduce.h"
#include "layers/nn/normalization.h"
#include "layers/nn/softmax.h"

// Layers that work along the last axes, a line at a time.
namespace kvant::core::cpu {
namespace {

// `compute(input, scratch, output, first line, lines)` works on floats, perhaps in place.
template <class Compute>
KVANT_SETUP Kernel stream_rows(Context& context, const Operands& operands, const AxisRows& lines,
                               const char* name, Compute compute) {
  const FloatStream input(context.kernels, operands.input(0));
  const FloatStream output(context.kernels, operands.output());
  const ParallelFor parallel(context, static_cast<double>(operands.output().count()));
  const std::int64_t piece = parallel.piece(lines.outer, stream_piece / lines.length);
  Kernel kernel{.name = name};
  const auto buffer = parallel.reserve<float>(kernel, piece * lines.length);
  const auto scratch =
      output.is_floats() ? buffer : parallel.reserve<float>(kernel, piece * lines.length);
  kernel.run = [=](const Buffers& buffers) {
    parallel.run_pieces(lines.outer, piece, [&](std::int64_t line, std::int64_t count, int thread) {
      const std::int64_t first = line * lines.length;
      float* target = output.target(buffers.output(), first, buffer.in(buffers, thread));
      compute(input.read(buffers.input(0), first, count * lines.length, target),
              scratch.in(buffers, thread), target, line, count);
      output.write(target, buffers.output(), first, count * lines.length);
    });
  };
  return kernel;
}

bool streams_rows(const Operands& operands, const AxisRows& lines) {
  return lines.inner == 1 && is_streamable(operands.input(0)) && is_streamable(operands.output());
}

// A gain or a shift, as whole lines that repeat every `period` lines.
struct RowTerm {
  std::optional<Tensor> floats;
  std::int64_t period = 1;

  RowTerm(const Operands& operands, std::size_t index, std::int64_t first_axis) {
    if (!operands.has_input(index)) return;
    const Operand& operand = operands.input(index);
    const Shape& output = operands.output().shape;
    const Ints strides = broadcast_strides(operand.shape, output);
    Ints dims = output.dims();
    for (std::int64_t axis = 0; axis < first_axis && strides[axis] == 0; ++axis) dims[axis] = 1;
    floats = constant_floats(operand, dims);
    period = Shape(dims).count(0, first_axis);
  }

  const float* of_row(std::int64_t line, std::int64_t length) const {
    return floats ? floats->data<float>() + (period == 1 ? 0 : line % period * length) : nullptr;
  }
};

KVANT_SETUP Kernel prepare_normalization(Context& context, const Normalization& layer,
                                         const Operands& operands, const AxisRows& lines) {
  const RowTerm gain(operands, 1, layer.first_axis);
  const RowTerm shift(operands, 2, layer.first_axis);
  const auto length = as_count(lines.length);
  return stream_rows(
      context, operands, lines, "float normalization",
      [=, &kernels = context.kernels](const float* input, float* /*scratch*/, float* output,
                                      std::int64_t first, std::int64_t count) {
        // Stage by stage over several lines, so that one line's latency hides another's.
        constexpr std::int64_t together = 8;
        for (std::int64_t line = 0; line < count; line += together) {
          const std::int64_t end = min(together, count - line);
          float means[together] = {};
          float factors[together];
          const auto x = [&](std::int64_t i) { return input + (line + i) * length; };
          for (std::int64_t i = 0; i < end && layer.kind == Normalization::Kind::standard; ++i)
            means[i] = kernels.sum(x(i), length) / static_cast<float>(length);
          for (std::int64_t i = 0; i < end; ++i)
            factors[i] = layer.factor(kernels.sum_of_squares(x(i), means[i], length), length);
          for (std::int64_t i = 0; i < end; ++i) {
            kernels.normalize(x(i), means[i], factors[i], gain.of_row(first + line + i, length),
                              shift.of_row(first + line + i, length), output + (line + i) * length,
                              length);
          }
        }
      });
}

}  // namespace

KVANT_SETUP KernelFactory softmax_operator(const Layer& layer, const Operands& operands) {
  const auto* softmax = layer.as<Softmax>();
  if (softmax == nullptr) return {};
  const Shape& shape = operands.output().shape;
  const AxisRows lines(shape, softmax->axis,
                       softmax->through_last_axis ? shape.rank() : softmax->axis + 1);
  if (!streams_rows(operands, lines)) return {};
  return [lines, beta = softmax->beta, is_log = softmax->logarithmic, &operands](Context& context) {
    return stream_rows(
        context, operands, lines, "float softmax",
        [=, &kernels = context.kernels](const float* input, float* scratch, float* output,
                                        std::int64_t /*first*/, std::int64_t count) {
          const Count length = as_count(lines.length);
          if (!is_log)
            return kernels.softmax(beta, input, scratch, output, as_count(count), length);
          for (Count at = 0; at < count * length; at += length)
            kernels.log_softmax(beta, input + at, scratch, output + at, length);
        });
  };
}

KVANT_SETUP KernelFactory normalization_operator(const Layer& layer, const Operands& operands) {
  const auto* normalization = layer.as<Normalization>();
  if (normalization == nullptr) return {};
  const AxisRows lines(operands.output().shape, normalization->first_axis,
                       normalization->last_axis + 1);
  const auto is_fixed = [&](std::size_t index) {
    return !operands.has_input(index) || operands.input(index).constant;
  };
  if (!streams_rows(operands, lines) || !is_fixed(1) || !is_fixed(2)) return {};
  return [=, &operands](Context& context) {
    return prepare_normalization(context, *normalization, operands, lines);
  };
}

KVANT_SETUP KernelFactory arg_extreme_operator(const Layer& layer, const Operands& operands) {
  const auto* extreme = layer.as<ArgExtreme>();
  if (extreme == nullptr || extreme->last_of_equals) return {};
  const Operand& input = operands.input(0);
  const AxisRows lines(input.shape, extreme->axis);
  if (lines.inner != 1 || lines.length > (1 << 23) || !is_8_bit(input.dtype) ||
      (input.quant && !(input.is_byte_codes() && input.has_faithful_codes())))
    return {};
  const auto flip =
      static_cast<std::uint8_t>(flip_to_unsigned(input.dtype) ^ (extreme->smallest ? 0xff : 0));
  return [=, is_wide = operands.output().dtype == DType::int64](Context& context) {
    const ParallelFor parallel(
        context, static_cast<double>(lines.outer) * (4 + static_cast<double>(lines.length) / 16));
    Kernel kernel{.name = "int8 arg max"};
    const auto buffer = parallel.reserve<std::int32_t>(kernel, stream_piece);
    kernel.run = [=, &kernels = context.kernels](const Buffers& buffers) {
      parallel.run_pieces(
          lines.outer, parallel.piece(lines.outer, stream_piece),
          [&](std::int64_t first, std::int64_t count, int thread) {
            std::int32_t* places =
                is_wide ? buffer.in(buffers, thread) : buffers.output<std::int32_t>() + first;
            kernels.arg_max_of_bytes(buffers.input<std::uint8_t>(0) + first * lines.length,
                                     as_count(count), as_count(lines.length), flip, places);
            if (is_wide) std::copy_n(places, count, buffers.output<std::int64_t>() + first);
          });
    };
    return kernel;
  };
}

}  // namespace kvant::core::cpu
