#include "backends/cpu/ops/float_streams.h"

#include <algorithm>
#include <array>

namespace kvant::core::cpu {
namespace {

struct WholeStream {
  FloatStream stream;
  std::int64_t count;
  Scratch<float> floats;
  ParallelFor parallel;

  KVANT_SETUP WholeStream(Context& context, Kernel& kernel, const TensorType& type)
      : stream(context.kernels, type),
        count(type.count()),
        floats(kernel.reserve<float>(stream.is_floats() ? 0 : count)),
        parallel(context, stream.is_floats() ? 0 : static_cast<double>(count) / 4) {}

  template <class Task>
  void for_pieces(const Task& task) const {
    parallel.run_pieces(
        count, parallel.piece(count, count, byte_alignment),
        [&](std::int64_t first, std::int64_t size, int /*thread*/) { task(first, size); });
  }
};

}  // namespace

KVANT_SETUP Kernel through_floats(Context& context, const std::vector<TensorType>& inputs,
                                  const TensorType& output, Kernel on_floats) {
  const auto is_floats = [](const TensorType& type) { return type.dtype == DType::float32; };
  if (is_floats(output) && std::all_of(inputs.begin(), inputs.end(), is_floats)) return on_floats;
  Kernel kernel{.name = on_floats.name, .scratch_bytes = on_floats.scratch_bytes};
  std::vector<WholeStream> sources;
  sources.reserve(inputs.size());
  for (const TensorType& input : inputs) sources.emplace_back(context, kernel, input);
  const WholeStream result(context, kernel, output);
  kernel.run = [sources, result, run = std::move(on_floats.run)](const Buffers& buffers) {
    std::array<const void*, 2> floats{};
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const WholeStream& source = sources[i];
      floats[i] = source.stream.is_floats() ? buffers.input(i) : source.floats.in(buffers);
      source.for_pieces([&](std::int64_t first, std::int64_t count) {
        source.stream.read(buffers.input(i), first, count, source.floats.in(buffers) + first);
      });
    }
    void* target = result.stream.target(buffers.output(), 0, result.floats.in(buffers));
    run({floats.data(), &target, buffers.scratch});
    result.for_pieces([&](std::int64_t first, std::int64_t count) {
      result.stream.write(static_cast<float*>(target) + first, buffers.output(), first, count);
    });
  };
  return kernel;
}

Tensor constant_floats(const Operand& operand, const Shape& shape) {
  const Tensor& constant = operand.require_constant("an operand");
  Tensor floats =
      operand.dtype == DType::float32 ? constant : dequantize({constant, operand.quant});
  if (floats.count() == shape.count()) return floats;
  Tensor repeated(DType::float32, shape);
  StridedCopy{shape.dims(), broadcast_strides(operand.shape, shape), shape.strides()}
      .simplified()
      .run(DType::float32, floats.data(), repeated.data());
  return repeated;
}

}  // namespace kvant::core::cpu
