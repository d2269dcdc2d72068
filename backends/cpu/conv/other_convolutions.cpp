#include <cstring>

#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/row_tiles.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "backends/cpu/ops/transposing.h"
#include "tensor/elements.h"

// Convolutions that become ordinary ones once an operand has been rearranged.
namespace kvant::core::cpu {
namespace {

// For each output row of a slice, the input rows of all its taps in depth and height are copied one
// below the other. That is an image whose windows are as many rows high, and as many apart.
Kernel prepare_volume(Context& context, const WindowGeometry& geometry, const Operands& operands,
                      const WeightedGemm& image) {
  const TensorType& input = operands.input(0);
  const WindowAxis& deep = geometry.axes[0];
  const WindowAxis& down = geometry.axes[1];
  const std::int64_t line = geometry.axes[2].input * input.shape[-1] * bytes_of(input.dtype);
  const std::int64_t slices = input.shape[0] * deep.output;
  const ParallelFor parallel(
      context,
      slices < 2 ? 0 : image.shape.multiply_accumulates() * static_cast<double>(slices) / 16);
  std::optional<Unshared> unshared;
  if (parallel.size() > 1) unshared.emplace(context);
  const Kernel inner = prepare_weighted_gemm(context, image);
  Kernel kernel{.name = "3-D " + inner.name, .keeps_weights = true};
  const auto rows = parallel.reserve<std::byte>(kernel, image.shape.height.input * line);
  const auto scratch = parallel.reserve<std::byte>(kernel, inner.scratch_bytes);
  const Tensor padding(input.dtype, {line / static_cast<std::int64_t>(bytes_of(input.dtype))});
  for (std::int64_t i = 0; input.quant && i < padding.count(); ++i)
    store_integer(input.dtype, padding.data(), i, input.quant.zero_point());
  kernel.run = [=, slice_bytes = operands.output().bytes() / slices](const Buffers& buffers) {
    parallel.run(slices, [&](std::int64_t slice, int thread) {
      std::byte* to = rows.in(buffers, thread);
      const void* source = to;
      for (std::int64_t y = 0; y < down.output; ++y) {
        for (std::int64_t tap = 0; tap < deep.size * down.size; ++tap, to += line) {
          const std::int64_t z = deep.source(slice % deep.output, tap / down.size);
          const std::int64_t row = down.source(y, tap % down.size);
          const std::int64_t first =
              ((slice / deep.output * deep.input + z) * down.input + row) * line;
          std::memcpy(to,
                      deep.contains(z) && down.contains(row) ? buffers.input<std::byte>(0) + first
                                                             : padding.data(),
                      line);
        }
      }
      void* target = buffers.output<std::byte>() + slice * slice_bytes;
      inner.run({&source, &target, scratch.in(buffers, thread)});
    });
  };
  return kernel;
}

KernelFactory volume_factory(const Convolution& layer, const Operands& operands) {
  if (!has_constant_weights(operands) || layer.options.dynamic != GemmOptions::Dynamic::off ||
      !is_streamable(operands.input(0)) || !is_streamable(operands.output()))
    return {};
  const Shape& input = operands.input(0).shape;
  const WindowGeometry geometry = layer.window.geometry(input, operands.output().shape);
  const auto& [deep, down, across] = geometry.axes;
  const std::int64_t taps = deep.size * down.size;
  if (static_cast<double>(down.output * taps) * static_cast<double>(across.input * input[-1]) >
      0x1p26)
    return {};
  Operands flat = operands;
  flat.inputs[0]->shape = {1, down.output * taps, across.input, input[-1]};
  flat.inputs[1]->shape = {operands.input(1).shape[0], taps, across.size,
                           operands.input(1).shape[-1]};
  flat.outputs[0].shape = {1, down.output, across.output, operands.output().shape[-1]};
  if (const QuantParams& scales = operands.input(1).quant;
      !scales.has_one_scale() && (scales.axis() != 0 || scales.block_size() != 0))
    return {};
  const Window window{{taps, across.size},
                      {taps, across.stride},
                      {1, across.dilation},
                      {0, across.pad_before},
                      {0, across.pad_after}};
  auto image = weighted_gemm(Convolution{window, layer.groups, layer.options}, flat);
  if (!image) return {};
  return [geometry, &operands, image = std::move(*image)](Context& context) {
    return prepare_volume(context, geometry, operands, image);
  };
}

// The weights and the bias are packed in each run.
Kernel prepare_computed(Context& context, const WeightedGemm& work) {
  const ProblemShape& shape = work.shape;
  const int lanes = context.kernels.float_lanes;
  const auto panels = make_panels(shape.columns, shape.is_depthwise() ? 1 : shape.groups, lanes,
                                  context.kernels.float_gemm_vectors);
  const Kernel inner = prepare_float_gemm(context, work);
  Kernel kernel{.name = "packing " + inner.name, .scratch_bytes = inner.scratch_bytes};
  const std::int64_t size = total_vectors(panels) * lanes * shape.depth();
  const auto packed = kernel.reserve<float>(size + lanes);
  const auto bias = kernel.reserve<float>(shape.columns + lanes);
  kernel.run = [=, product = work.product](const Buffers& buffers) {
    const std::int64_t depth = shape.depth();
    const auto* weights = buffers.input<float>(1);
    if (shape.is_depthwise()) {
      transpose_matrix(
          {weights, depth * 4, packed.in(buffers), shape.columns * 4, depth, shape.columns, 4});
    } else {
      for (const Panel& panel : panels) {
        float* to = packed.in(buffers) + panel.vectors_before * lanes * depth;
        if (panel.columns % lanes != 0) std::memset(to, 0, panel.vectors * depth * lanes * 4);
        pack_float_panel(lanes, weights, depth, 1, depth, panel, to);
      }
    }
    for (std::int64_t column = 0; column < shape.columns; ++column)
      bias.in(buffers)[column] =
          product.has_bias() ? product.real_bias(column, buffers.input(2)) : 0;
    const void* inputs[] = {buffers.input(0), packed.in(buffers), bias.in(buffers)};
    inner.run({inputs, buffers.outputs, buffers.scratch});
  };
  return kernel;
}

}  // namespace

KernelFactory other_convolution_operator(const Layer& layer, const Operands& operands) {
  const auto* convolution = layer.as<Convolution>();
  if (convolution == nullptr || convolution->winograd || operands.input(0).count() == 0 ||
      operands.output().count() == 0)
    return {};
  if (operands.input(0).shape.rank() > 4) return volume_factory(*convolution, operands);
  const auto is_floats = [](const TensorType& type) { return type.dtype == DType::float32; };
  if (!is_floats(operands.input(0)) || !is_floats(operands.input(1)) ||
      !is_floats(operands.output()))
    return {};
  const WeightedGemm work{.product = convolution->product(operands),
                          .shape = convolution_shape(*convolution, operands),
                          .is_computed = true};
  if (!work.is_supported()) return {};
  return [work](Context& context) { return prepare_computed(context, work); };
}

}  // namespace kvant::core::cpu
