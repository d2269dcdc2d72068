#include "layers/math/unary.h"

#include <cstring>

#include "backends/cpu/ops/byte_table.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "backends/cpu/ops/transposing.h"
#include "layers/quant/convert.h"

// Functions of one value: tables, float functions, quantizing and dequantizing.
namespace kvant::core::cpu {
namespace {

KVANT_SETUP Kernel stream_unary(Context& context, const Operands& operands,
                                std::optional<UnaryFunction> function) {
  const MicroKernels& kernels = context.kernels;
  const std::int64_t count = operands.output().count();
  const FloatStream input(kernels, operands.input(0));
  const FloatStream output(kernels, operands.output());
  const ParallelFor parallel(context, static_cast<double>(count) / (function ? 2 : 4));
  Kernel kernel{.name = function ? "float function" : "convert"};
  const auto buffer = parallel.reserve<float>(kernel, stream_piece);
  kernel.run = [=, &kernels, piece = parallel.piece(count, stream_piece, byte_alignment)](
                   const Buffers& buffers) {
    parallel.run_pieces(count, piece, [&](std::int64_t first, std::int64_t size, int thread) {
      float* target = output.target(buffers.output(), first, buffer.in(buffers, thread));
      const float* floats = input.read(buffers.input(0), first, size, target);
      if (function) kernels.unary(*function, floats, target, as_count(size));
      output.write(function ? target : floats, buffers.output(), first, size);
    });
  };
  return kernel;
}

}  // namespace

KVANT_SETUP KernelFactory unary_operator(const Layer& layer, const Operands& operands) {
  const auto* unary = layer.as<Unary>();
  if (unary == nullptr && layer.as<Convert>() == nullptr) return {};
  if (unary == nullptr && operands.input(0).same_encoding(operands.output())) {
    return [size = operands.output().bytes()](Context&) {
      return Kernel{"copy", [size](const Buffers& buffers) {
                      std::memcpy(buffers.output(), buffers.input(0), size);
                    }};
    };
  }
  const auto streams = [](const TensorType& type) {
    return is_streamable(type) || type.dtype == DType::float16 || type.dtype == DType::bfloat16;
  };
  if (!streams(operands.input(0)) || !streams(operands.output())) return {};
  return [unary, &operands](Context& context) {
    return stream_unary(context, operands,
                        unary != nullptr ? std::optional(unary->function) : std::nullopt);
  };
}

KVANT_SETUP KernelFactory lookup_operator(const Layer& layer, const Operands& operands) {
  const int bits = bits_of(operands.output().dtype);
  if (layer.as<Lookup>() == nullptr || (bits != 8 && bits != 32)) return {};
  return [bits, &operands](Context& context) {
    const std::int64_t count = operands.output().count();
    const ParallelFor parallel(context, static_cast<double>(count) * bits / 128);
    const Bytes planes = Bytes::allocate(bits == 32 ? 1024 : 0);
    if (bits == 32)
      transpose_matrix({operands.input(1).constant_data(), 4, planes.data(), 256, 4, 256, 1});
    return Kernel{
        "table", [=, &kernels = context.kernels, line = fit_piecewise_linear(operands),
                  piece = parallel.piece(count, count, byte_alignment)](const Buffers& buffers) {
          parallel.run_pieces(
              count, piece, [&](std::int64_t first, std::int64_t length, int /*thread*/) {
                const std::uint8_t* codes = buffers.input<std::uint8_t>(0) + first;
                const auto size = as_count(length);
                if (bits == 8)
                  return look_up(kernels, line, buffers.input<std::uint8_t>(1), codes,
                                 buffers.output<std::uint8_t>() + first, size);
                kernels.lookup_words(buffers.input<std::uint32_t>(1), planes.as<std::uint8_t>(),
                                     codes, buffers.output<std::uint32_t>() + first, size);
              });
        }};
  };
}

}  // namespace kvant::core::cpu
