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
Kernel stream_lines(Context& context, const Signature& signature, const Lines& lines,
                    const char* name, Compute compute) {
  const RealStream input(context.kernels, signature.input(0));
  const RealStream output(context.kernels, signature.output());
  const Team team(context, static_cast<double>(signature.output().count()));
  const std::int64_t piece = team.piece(lines.outer, stream_piece / lines.length);
  Kernel kernel{.name = name};
  const auto buffer = team.reserve<float>(kernel, piece * lines.length);
  kernel.run = [=](const Buffers& buffers) {
    team.run_pieces(lines.outer, piece, [&](std::int64_t line, std::int64_t count, int thread) {
      const std::int64_t first = line * lines.length;
      float* target = output.target(buffers.output(), first, buffer.in(buffers, thread));
      compute(input.read(buffers.input(0), first, count * lines.length, target),
              buffer.in(buffers, thread), target, line, count);
      output.write(target, buffers.output(), first, count * lines.length);
    });
  };
  return kernel;
}

bool streams_lines(const Signature& signature, const Lines& lines) {
  return lines.inner == 1 && is_streamable(signature.input(0)) && is_streamable(signature.output());
}

// A gain or a shift, as whole lines that repeat every `period` lines.
struct LineTerm {
  std::optional<Tensor> reals;
  std::int64_t period = 1;

  LineTerm(const Signature& signature, std::size_t index, std::int64_t first_axis) {
    if (!signature.has_input(index)) return;
    const Operand& operand = signature.input(index);
    const Shape& output = signature.output().shape;
    const Ints strides = broadcast_strides(operand.shape, output);
    Ints dims = output.dims();
    for (std::int64_t axis = 0; axis < first_axis && strides[axis] == 0; ++axis) dims[axis] = 1;
    reals = constant_reals(operand, dims);
    period = Shape(dims).count(0, first_axis);
  }

  const float* of_line(std::int64_t line, std::int64_t length) const {
    return reals ? reals->data<float>() + (period == 1 ? 0 : line % period * length) : nullptr;
  }
};

Kernel prepare_normalization(Context& context, const Normalization& layer,
                             const Signature& signature, const Lines& lines) {
  const LineTerm gain(signature, 1, layer.first_axis);
  const LineTerm shift(signature, 2, layer.first_axis);
  const auto length = as_count(lines.length);
  return stream_lines(
      context, signature, lines, "float normalization",
      [=, &kernels = context.kernels](const float* input, float* /*scratch*/, float* output,
                                      std::int64_t first, std::int64_t count) {
        // Stage by stage over several lines, so that one line's latency hides another's.
        constexpr std::int64_t together = 8;
        for (std::int64_t line = 0; line < count; line += together) {
          const std::int64_t end = at_most(together, count - line);
          float means[together] = {};
          float factors[together];
          const auto x = [&](std::int64_t i) { return input + (line + i) * length; };
          for (std::int64_t i = 0; i < end && layer.kind == Normalization::Kind::standard; ++i)
            means[i] = kernels.sum(x(i), length) / static_cast<float>(length);
          for (std::int64_t i = 0; i < end; ++i)
            factors[i] = layer.factor(kernels.sum_of_squares(x(i), means[i], length), length);
          for (std::int64_t i = 0; i < end; ++i) {
            kernels.normalize(x(i), means[i], factors[i], gain.of_line(first + line + i, length),
                              shift.of_line(first + line + i, length), output + (line + i) * length,
                              length);
          }
        }
      });
}

}  // namespace

Preparer drive_softmax(const Layer& layer, const Signature& signature) {
  const auto* softmax = layer.as<Softmax>();
  if (softmax == nullptr || softmax->logarithmic) return {};
  const Shape& shape = signature.output().shape;
  const Lines lines(shape, softmax->axis,
                    softmax->through_last_axis ? shape.rank() : softmax->axis + 1);
  if (!streams_lines(signature, lines)) return {};
  return [lines, beta = softmax->beta, &signature](Context& context) {
    return stream_lines(
        context, signature, lines, "float softmax",
        [=, &kernels = context.kernels](const float* input, float* scratch, float* output,
                                        std::int64_t /*first*/, std::int64_t count) {
          kernels.softmax(beta, input, scratch, output, as_count(count), as_count(lines.length));
        });
  };
}

Preparer drive_normalization(const Layer& layer, const Signature& signature) {
  const auto* normalization = layer.as<Normalization>();
  if (normalization == nullptr) return {};
  const Lines lines(signature.output().shape, normalization->first_axis,
                    normalization->last_axis + 1);
  const auto is_fixed = [&](std::size_t index) {
    return !signature.has_input(index) || signature.input(index).constant;
  };
  if (!streams_lines(signature, lines) || !is_fixed(1) || !is_fixed(2)) return {};
  return [=, &signature](Context& context) {
    return prepare_normalization(context, *normalization, signature, lines);
  };
}

Preparer drive_arg_extreme(const Layer& layer, const Signature& signature) {
  const auto* extreme = layer.as<ArgExtreme>();
  if (extreme == nullptr || extreme->last_of_equals) return {};
  const Operand& input = signature.input(0);
  const Lines lines(input.shape, extreme->axis);
  if (lines.inner != 1 || lines.length > (1 << 23) || !is_8_bit(input.dtype) ||
      (input.quant && !(input.is_byte_codes() && input.has_faithful_codes())))
    return {};
  const auto flip =
      static_cast<std::uint8_t>(flip_to_unsigned(input.dtype) ^ (extreme->smallest ? 0xff : 0));
  return [=, is_wide = signature.output().dtype == DType::int64](Context& context) {
    const Team team(
        context, static_cast<double>(lines.outer) * (4 + static_cast<double>(lines.length) / 16));
    Kernel kernel{.name = "int8 arg max"};
    const auto buffer = team.reserve<std::int32_t>(kernel, stream_piece);
    kernel.run = [=, &kernels = context.kernels](const Buffers& buffers) {
      team.run_pieces(
          lines.outer, team.piece(lines.outer, stream_piece),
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
