#include "layers/math/binary.h"

#include <array>

#include "backends/cpu/gemm/epilogue.h"
#include "backends/cpu/ops/broadcast_pieces.h"
#include "backends/cpu/ops/operators.h"

namespace kvant::core::cpu {
namespace {

KVANT_SETUP Kernel binary_on_bytes(Context& context, const Operands& operands,
                                   const ByteArithmetic& arithmetic) {
  Kernel kernel{.name = "int8 arithmetic"};
  const BroadcastPieces pieces(context, kernel, operands, {1, 1}, 0.2);
  kernel.run = [=, &kernels = context.kernels](const Buffers& buffers) {
    pieces.run(
        buffers, {buffers.input(0), buffers.input(1)},
        [&](const void* a, const void* b, std::int64_t first, std::int64_t count, int /*thread*/) {
          kernels.byte_arithmetic(arithmetic, static_cast<const std::uint8_t*>(a),
                                  static_cast<const std::uint8_t*>(b),
                                  buffers.output<std::uint8_t>() + first, as_count(count));
        });
  };
  return kernel;
}

// `CodeArithmetic` is float arithmetic too, if the multipliers stand in for the scales.
KVANT_SETUP Kernel binary_on_floats(Context& context, const Binary& layer,
                                    const Operands& operands) {
  std::array<TensorType, 3> types = {operands.input(0), operands.input(1), operands.output()};
  std::array<std::optional<Tensor>, 2> constants;
  BinaryOp op = layer.op;
  FloatRange clamp{layer.clamp.lowest, layer.clamp.highest};
  std::optional<float> multiplier;
  if (const auto codes = layer.code_arithmetic(operands)) {
    op = codes->multiplies ? BinaryOp::multiply : BinaryOp::add;
    types[0].quant =
        QuantParams::per_tensor(codes->multiplies ? 1 : codes->a_multiplier, codes->a_zero_point);
    types[1].quant =
        QuantParams::per_tensor(codes->multiplies ? 1 : codes->b_multiplier, codes->b_zero_point);
    types[2].quant = QuantParams::per_tensor(1, codes->rounding.zero_point);
    const NarrowRounding rounding = NarrowRounding::of(codes->rounding);
    clamp = {rounding.fewest_steps, rounding.most_steps};
    if (codes->multiplies) multiplier = codes->a_multiplier;
  }
  for (std::size_t i = 0; i < 2; ++i) {
    if (!operands.input(i).constant) continue;
    constants[i] = constant_floats({types[i], operands.input(i).constant}, types[i].shape);
    types[i] = {};
  }

  const MicroKernels& kernels = context.kernels;
  Kernel kernel{.name = "float arithmetic"};
  const BroadcastPieces pieces(context, kernel, operands,
                               {bits_of(types[0].dtype) / 8, bits_of(types[1].dtype) / 8}, 0.4);
  const auto buffer = pieces.parallel().reserve<float>(kernel, 2 * stream_piece);
  const Tensor multipliers =
      Tensor::of_floats({multiplier ? stream_piece : 0},
                        std::vector(multiplier ? stream_piece : 0, multiplier.value_or(0)));
  kernel.run = [=, &kernels, left = FloatStream(kernels, types[0]),
                right = FloatStream(kernels, types[1]),
                output = FloatStream(kernels, types[2])](const Buffers& buffers) {
    const auto input = [&](std::size_t i) -> const void* {
      return constants[i] ? constants[i]->data() : buffers.input(i);
    };
    pieces.run(
        buffers, {input(0), input(1)},
        [&](const void* a, const void* b, std::int64_t first, std::int64_t count, int thread) {
          float* floats = buffer.in(buffers, thread);
          float* target = output.target(buffers.output(), first, floats);
          const auto size = as_count(count);
          kernels.binary(op, multiplier ? FloatRange{-infinity, infinity} : clamp,
                         left.read(a, 0, count, floats),
                         right.read(b, 0, count, floats + stream_piece), target, size);
          if (multiplier)
            kernels.binary(op, clamp, target, multipliers.data<float>(), target, size);
          output.write(target, buffers.output(), first, count);
        });
  };
  return kernel;
}

}  // namespace

std::optional<ByteArithmetic> byte_arithmetic_of(const Binary& layer, const Operands& operands) {
  const auto codes = layer.code_arithmetic(operands);
  if (!codes || !operands.input(0).is_byte_codes() || !operands.input(1).is_byte_codes() ||
      !operands.output().is_byte_codes() ||
      !fits_int32_steps(255.0 * 255 *
                        (magnitude(codes->a_multiplier) + magnitude(codes->b_multiplier)))) {
    return std::nullopt;
  }
  return ByteArithmetic{codes->multiplies,
                        byte_codes(operands.input(0)),
                        byte_codes(operands.input(1)),
                        ByteCodes::of(operands.output().dtype, codes->rounding),
                        codes->a_multiplier,
                        codes->b_multiplier};
}

KVANT_SETUP KernelFactory binary_operator(const Layer& layer, const Operands& operands) {
  const auto* binary = layer.as<Binary>();
  if (binary == nullptr) return {};
  if (const auto arithmetic = byte_arithmetic_of(*binary, operands)) {
    return [&operands, arithmetic = *arithmetic](Context& context) {
      return binary_on_bytes(context, operands, arithmetic);
    };
  }
  const auto is_readable = [](const Operand& operand) {
    return operand.constant || is_streamable(operand);
  };
  if (!is_readable(operands.input(0)) || !is_readable(operands.input(1)) ||
      !is_streamable(operands.output()))
    return {};
  return [binary, &operands](Context& context) {
    return binary_on_floats(context, *binary, operands);
  };
}

}  // namespace kvant::core::cpu
