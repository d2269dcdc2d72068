#include <algorithm>

#include "backends/cpu/gemm/wide_columns.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "backends/cpu/ops/transposing.h"
#include "layers/nn/matmul.h"

// Exact matmuls of codes that are too wide for the integer kernels. Doubles hold their sums
// exactly.
namespace kvant::core::cpu {
namespace {

template <class Code>
void centre(const void* codes, std::int64_t first, std::int64_t count, std::int32_t zero_point,
            double* to) {
  const Code* from = static_cast<const Code*>(codes) + first;
  for (std::int64_t i = 0; i < count; ++i) to[i] = from[i] - zero_point;
}

auto centring_of(DType dtype) {
  if (is_8_bit(dtype)) return dtype == DType::int8 ? centre<std::int8_t> : centre<std::uint8_t>;
  return dtype == DType::int16 ? centre<std::int16_t> : centre<std::uint16_t>;
}

// Some columns of the right operand, as [depth][width]. `codes` is scratch of that shape.
void pack_columns(const MicroKernels& kernels, const TensorType& right, const MatMulGeometry& sizes,
                  bool by_column, const std::byte* matrix, std::int64_t first, std::byte* codes,
                  double* panel) {
  const std::int64_t width = kernels.float_lanes;
  const std::int64_t columns = min(width, sizes.columns - first);
  const std::int64_t size = bits_of(right.dtype) / 8;
  const std::int64_t depth = sizes.depth;
  if (by_column) {
    transpose_matrix(
        {matrix + first * depth * size, depth * size, codes, width * size, depth, columns, size});
  } else {
    kernels.copy_runs(matrix + first * size, as_count(sizes.columns * size), codes,
                      as_count(width * size), as_count(columns * size), as_count(depth));
  }
  const std::int32_t shared = right.quant.zero_point(first);
  centring_of(right.dtype)(codes, 0, depth * width, shared, panel);
  for (std::int64_t c = 1; c < columns; ++c) {
    const std::int32_t rest = right.quant.zero_point(first + c) - shared;
    for (std::int64_t t = 0; rest != 0 && t < depth; ++t) panel[t * width + c] -= rest;
  }
}

KVANT_SETUP Kernel prepare_wide_matmul(Context& context, const MatMul& layer,
                                       const Operands& operands, const WideColumns& endings) {
  const GemmSpec product = layer.product(operands);
  const MatMulGeometry sizes = layer.geometry(operands);
  const MicroKernels& kernels = context.kernels;
  const std::int64_t width = kernels.float_lanes;
  const ParallelFor parallel(context, static_cast<double>(layer.multiply_accumulates(operands)) /
                                          static_cast<double>(width));
  const std::int64_t most_rows = clamped<std::int64_t>(
      context.caches.level2 / 2 / (8 * sizes.depth + 4 * sizes.columns), 24, 192);
  const std::int64_t tile_rows =
      round_up(sizes.batch.count() < parallel.size() ? parallel.piece(sizes.rows, most_rows)
                                                     : min(sizes.rows, most_rows),
               6);
  Kernel kernel{.name = "int16 matmul"};
  const auto lefts = parallel.reserve<double>(kernel, tile_rows * sizes.depth);
  const auto panels = parallel.reserve<double>(kernel, width * sizes.depth);
  const auto panel_codes = parallel.reserve<std::byte>(kernel, 2 * width * sizes.depth);
  const auto results = parallel.reserve<float>(kernel, tile_rows * sizes.columns);
  // The results are steps already.
  TensorType steps = product.output();
  Clamp clamp = layer.options.clamp;
  if (steps.quant) {
    const NarrowRounding rounding = NarrowRounding::of(clamp.rounding(steps));
    clamp = {rounding.fewest_steps, rounding.most_steps};
    steps = in_steps(steps);
  }
  kernel.run = [=, &kernels, output = FloatStream(kernels, steps),
                by_column = layer.transpose_right](const Buffers& buffers) {
    const std::int64_t depth = sizes.depth;
    const std::int64_t row_tiles = divide_up(sizes.rows, tile_rows);
    parallel.run(sizes.batch.count() * row_tiles, [&](std::int64_t index, int thread) {
      const std::int64_t item = index / row_tiles;
      const std::int64_t row = index % row_tiles * tile_rows;
      const std::int64_t rows = min(tile_rows, sizes.rows - row);
      const std::int64_t first_output = (item * sizes.rows + row) * sizes.columns;
      const std::byte* right =
          buffers.input<std::byte>(1) +
          bytes_of(product.right().dtype, strided_offset(item, sizes.batch, sizes.right_strides));
      double* left = lefts.in(buffers, thread);
      double* panel = panels.in(buffers, thread);
      float* target = output.target(buffers.output(), first_output, results.in(buffers, thread));
      centring_of(product.left().dtype)(
          buffers.input(0), strided_offset(item, sizes.batch, sizes.left_strides) + row * depth,
          rows * depth, product.left().quant.zero_point(), left);
      std::fill(left + rows * depth, left + round_up(rows, 6) * depth, 0);
      for (std::int64_t first = 0; first < sizes.columns && !parallel.is_cancelled();
           first += width) {
        pack_columns(kernels, product.right(), sizes, by_column, right, first,
                     panel_codes.in(buffers, thread), panel);
        kernels.double_gemm({left,
                             as_count(rows),
                             as_count(depth),
                             panel,
                             as_count(min(width, sizes.columns - first)),
                             endings.from(first),
                             {clamp.lowest, clamp.highest},
                             target + first,
                             as_count(sizes.columns)});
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
      !(is_8_bit(right) || is_16_bit(right)) || !is_streamable(product.output()))
    return {};
  const auto endings =
      product.requantizations(product.left().quant.scale(),
                              operands.has_input(2) ? operands.input(2).constant_data() : nullptr);
  // NaN gives the zero point, which a clamp may then leave out.
  const auto may_give_nan = [](const Requantization& ending) {
    return !is_finite(ending.multiplier) || !is_finite(ending.bias);
  };
  if (!WideColumns::fit(product, endings) ||
      (!clamp.is_open() && std::ranges::any_of(endings, may_give_nan)))
    return {};
  return [matmul, &operands, endings](Context& context) {
    return prepare_wide_matmul(context, *matmul, operands, WideColumns(endings));
  };
}

}  // namespace kvant::core::cpu
