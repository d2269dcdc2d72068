#include <algorithm>

#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/nn/matmul.h"
#include "tensor/elements.h"

// Exact matmuls of codes that are too wide for the integer kernels. Doubles hold their sums
// exactly.
namespace kvant::core::cpu {
namespace {

template <class Code>
void centre(const void* codes, std::int64_t first, std::int64_t stride, std::int64_t count,
            std::int32_t zero_point, double* to, std::int64_t to_stride) {
  const Code* from = static_cast<const Code*>(codes) + first;
  if (stride == 1 && to_stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) to[i] = from[i] - zero_point;
  } else {
    for (std::int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * stride] - zero_point;
  }
}

auto centring_of(DType dtype) {
  if (is_8_bit(dtype)) return dtype == DType::int8 ? centre<std::int8_t> : centre<std::uint8_t>;
  return dtype == DType::int16 ? centre<std::int16_t> : centre<std::uint16_t>;
}

KVANT_SETUP Kernel prepare_wide_matmul(Context& context, const MatMul& layer,
                                       const Operands& operands) {
  const GemmSpec product = layer.product(operands);
  const MatMulGeometry sizes = layer.geometry(operands);
  const MicroKernels& kernels = context.kernels;
  const std::int64_t width = kernels.float_lanes;
  const ParallelFor parallel(context, static_cast<double>(layer.multiply_accumulates(operands)) /
                                          static_cast<double>(width));
  const std::int64_t most_rows =
      clamped<std::int64_t>(context.caches.level2 / 16 / (sizes.depth + sizes.columns), 24, 192);
  const std::int64_t tile_rows =
      round_up(sizes.batch.count() < parallel.size() ? parallel.piece(sizes.rows, most_rows)
                                                     : min(sizes.rows, most_rows),
               6);
  Kernel kernel{.name = "int16 matmul"};
  const auto lefts = parallel.reserve<double>(kernel, tile_rows * sizes.depth);
  const auto panels = parallel.reserve<double>(kernel, width * sizes.depth);
  const auto panel_sums = parallel.reserve<double>(kernel, width * tile_rows);
  const auto results = parallel.reserve<float>(kernel, tile_rows * sizes.columns);
  // The results are steps already.
  TensorType steps = product.output();
  Clamp clamp = layer.options.clamp;
  if (steps.quant) {
    const NarrowRounding rounding = NarrowRounding::of(clamp.rounding(steps));
    clamp = {rounding.fewest_steps, rounding.most_steps};
    steps.quant = QuantParams::per_tensor(1, steps.quant.zero_point());
  }
  const auto endings =
      product.requantizations(product.left().quant.scale(),
                              operands.has_input(2) ? operands.input(2).constant_data() : nullptr);
  kernel.run = [=, &kernels, output = FloatStream(kernels, steps),
                by_column = layer.transpose_right](const Buffers& buffers) {
    const std::int64_t depth = sizes.depth;
    const std::int64_t row_tiles = divide_up(sizes.rows, tile_rows);
    parallel.run(sizes.batch.count() * row_tiles, [&](std::int64_t index, int thread) {
      const std::int64_t item = index / row_tiles;
      const std::int64_t row = index % row_tiles * tile_rows;
      const std::int64_t rows = min(tile_rows, sizes.rows - row);
      const std::int64_t first_output = (item * sizes.rows + row) * sizes.columns;
      const std::int64_t right = strided_offset(item, sizes.batch, sizes.right_strides);
      double* left = lefts.in(buffers, thread);
      double* panel = panels.in(buffers, thread);
      double* sums = panel_sums.in(buffers, thread);
      float* target = output.target(buffers.output(), first_output, results.in(buffers, thread));
      centring_of(product.left().dtype)(
          buffers.input(0), strided_offset(item, sizes.batch, sizes.left_strides) + row * depth, 1,
          rows * depth, product.left().quant.zero_point(), left, 1);
      std::fill(left + rows * depth, left + round_up(rows, 6) * depth, 0);
      for (std::int64_t first = 0; first < sizes.columns && !parallel.is_cancelled();
           first += width) {
        const std::int64_t columns = min(width, sizes.columns - first);
        if (columns < width) std::fill_n(panel, width * depth, 0);
        double integer_biases[16];
        float multipliers[16];
        float biases[16];
        for (std::int64_t c = 0; c < columns; ++c) {
          centring_of(product.right().dtype)(
              buffers.input(1), right + (first + c) * (by_column ? depth : 1),
              by_column ? 1 : sizes.columns, depth, product.right().quant.zero_point(first + c),
              panel + c, width);
          integer_biases[c] = static_cast<double>(endings[first + c].integer_bias);
          multipliers[c] = endings[first + c].multiplier;
          biases[c] = endings[first + c].bias;
        }
        kernels.double_gemm(left, as_count(rows), as_count(depth), panel, sums);
        for (std::int64_t r = 0; r < rows; ++r) {
          float* line = target + r * sizes.columns + first;
          for (std::int64_t c = 0; c < columns; ++c)
            line[c] = clamp(scale_sum(static_cast<float>(sums[r * width + c] + integer_biases[c]),
                                      multipliers[c], biases[c]));
        }
      }
      output.write(target, buffers.output(), first_output, rows * sizes.columns);
    });
  };
  return kernel;
}

}  // namespace

KVANT_SETUP KernelFactory wide_matmul_operator(const Layer& layer, const Operands& operands) {
  const auto* matmul = layer.as<MatMul>();
  if (matmul == nullptr || matmul->transpose_left || operands.input(0).count() == 0 ||
      operands.output().count() == 0 || (operands.has_input(2) && !operands.input(2).constant))
    return {};
  const GemmSpec product = matmul->product(operands);
  const Clamp& clamp = matmul->options.clamp;
  const DType right = product.right().dtype;
  if (!product.is_exact() || !product.left().is_narrow_codes() ||
      !(is_8_bit(right) || is_16_bit(right)) || !is_streamable(product.output()) ||
      product.largest_sum() > 0x1p51)
    return {};
  // NaN gives the zero point, which a clamp may then leave out.
  for (const Requantization& ending : product.requantizations(
           product.left().quant.scale(),
           operands.has_input(2) ? operands.input(2).constant_data() : nullptr)) {
    if (std::abs(static_cast<double>(ending.integer_bias)) > 0x1p51 ||
        (!clamp.is_open() && !(is_finite(ending.multiplier) && is_finite(ending.bias))))
      return {};
  }
  return [matmul, &operands](Context& context) {
    return prepare_wide_matmul(context, *matmul, operands);
  };
}

}  // namespace kvant::core::cpu
