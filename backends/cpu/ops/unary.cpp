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

Kernel stream_unary(Context& context, const Signature& signature,
                    std::optional<UnaryFunction> function) {
  const MicroKernels& kernels = context.kernels;
  const std::int64_t count = signature.output().count();
  const RealStream input(kernels, signature.input(0));
  const RealStream output(kernels, signature.output());
  const Team team(context, static_cast<double>(count) / (function ? 2 : 4));
  Kernel kernel{.name = function ? "float function" : "convert"};
  const auto buffer = team.reserve<float>(kernel, stream_piece);
  kernel.run = [=, &kernels,
                piece = team.piece(count, stream_piece, byte_alignment)](const Buffers& buffers) {
    team.run_pieces(count, piece, [&](std::int64_t first, std::int64_t size, int thread) {
      float* target = output.target(buffers.output(), first, buffer.in(buffers, thread));
      const float* reals = input.read(buffers.input(0), first, size, target);
      if (function) kernels.unary(*function, reals, target, as_count(size));
      output.write(function ? target : reals, buffers.output(), first, size);
    });
  };
  return kernel;
}

}  // namespace

Preparer drive_unary(const Layer& layer, const Signature& signature) {
  const auto* unary = layer.as<Unary>();
  if (unary == nullptr && layer.as<Convert>() == nullptr) return {};
  if (unary == nullptr && signature.input(0).same_encoding(signature.output())) {
    return [size = signature.output().bytes()](Context&) {
      return Kernel{"copy", [size](const Buffers& buffers) {
                      std::memcpy(buffers.output(), buffers.input(0), size);
                    }};
    };
  }
  if (!is_streamable(signature.input(0)) || !is_streamable(signature.output())) return {};
  return [unary, &signature](Context& context) {
    return stream_unary(context, signature,
                        unary != nullptr ? std::optional(unary->function) : std::nullopt);
  };
}

Preparer drive_lookup(const Layer& layer, const Signature& signature) {
  const int bits = bits_of(signature.output().dtype);
  if (layer.as<Lookup>() == nullptr || (bits != 8 && bits != 32)) return {};
  return [bits, &signature](Context& context) {
    const std::int64_t count = signature.output().count();
    const Team team(context, static_cast<double>(count) * bits / 128);
    const Bytes planes = Bytes::allocate(bits == 32 ? 1024 : 0);
    if (bits == 32)
      transpose_matrix({signature.input(1).constant_data(), 4, planes.data(), 256, 4, 256, 1});
    return Kernel{
        "table", [=, &kernels = context.kernels, line = fit_bent_line(signature),
                  piece = team.piece(count, count, byte_alignment)](const Buffers& buffers) {
          team.run_pieces(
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
