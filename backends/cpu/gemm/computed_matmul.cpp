#include <cstring>

#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/gemm/requantizer.h"
#include "backends/cpu/gemm/row_tiles.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/ops/float_streams.h"
#include "backends/cpu/ops/operators.h"
#include "layers/nn/matmul.h"

// Matmuls whose right operand changes from run to run, or from item to item of a batch, as in
// attention. Each task packs one panel at a time into its own cache.
namespace kvant::core::cpu {
namespace {

// Tasks are an item of the batch by a row tile of its rows.
struct MatMulTasks {
  MatMulGeometry sizes;
  std::int64_t column_stride;
  std::int64_t term_stride;
  ParallelFor parallel;
  std::int64_t rows_per_tile;
  std::vector<std::int32_t> offsets;

  KVANT_SETUP MatMulTasks(Context& context, const MatMul& layer, const Operands& operands,
                          std::int64_t element_bytes, double per_cycle)
      : sizes(layer.geometry(operands)),
        column_stride(layer.transpose_right ? sizes.depth : 1),
        term_stride(layer.transpose_right ? 1 : sizes.columns),
        parallel(context, static_cast<double>(layer.multiply_accumulates(operands)) / per_cycle),
        // Each panel passes over a row tile's rows and its output, so both should stay in L2.
        rows_per_tile(
            min(max<std::int64_t>(context.caches.level2 / 2 /
                                      (sizes.depth * element_bytes +
                                       sizes.columns * bytes_of(operands.output().dtype)) /
                                      24 * 24,
                                  96),
                sizes.rows)) {
    if (sizes.batch.count() < parallel.size())
      rows_per_tile = parallel.piece(sizes.rows, rows_per_tile, 8);
    for (std::int64_t row = 0; row < rows_per_tile; ++row)
      offsets.push_back(static_cast<std::int32_t>(row * sizes.depth * element_bytes));
  }

  // Calls `use(left element, right element, first row of the output, rows, thread)`.
  template <class Use>
  void run(const Use& use) const {
    const std::int64_t row_tiles = divide_up(sizes.rows, rows_per_tile);
    parallel.run(sizes.batch.count() * row_tiles, [&](std::int64_t index, int thread) {
      const std::int64_t item = index / row_tiles;
      const std::int64_t row = index % row_tiles * rows_per_tile;
      const Rows rows{nullptr,
                      offsets.data(),
                      as_count(min(rows_per_tile, sizes.rows - row)),
                      offsets.data(),
                      1,
                      as_count(sizes.depth)};
      use(strided_offset(item, sizes.batch, sizes.left_strides) + row * sizes.depth,
          strided_offset(item, sizes.batch, sizes.right_strides), item * sizes.rows + row, rows,
          thread);
    });
  }
};

const void* constant_bias(const Operands& operands) {
  return operands.has_input(2) ? operands.input(2).constant_data() : nullptr;
}

KVANT_SETUP Kernel computed_floats(Context& context, const MatMul& layer,
                                   const Operands& operands) {
  const MicroKernels& kernels = context.kernels;
  Kernel kernel{.name = "float matmul"};
  const MatMulTasks tasks(context, layer, operands, 4, kernels.float_lanes);
  const auto columns = as_count(tasks.sizes.columns);
  const auto panels = make_panels(columns, 1, kernels.float_lanes, kernels.float_gemm_vectors);
  const std::int64_t vector_size = tasks.sizes.depth * kernels.float_lanes;
  const auto packed = tasks.parallel.reserve<float>(kernel, panels[0].vectors * vector_size);
  kernel.run = [=, &kernels, bias = real_biases(layer.product(operands), constant_bias(operands)),
                clamp = layer.options.clamp](const Buffers& buffers) {
    tasks.run([&](std::int64_t left, std::int64_t right, std::int64_t first_row, Rows rows,
                  int thread) {
      rows.base = buffers.input<std::byte>(0) + left * 4;
      float* weights = packed.in(buffers, thread);
      for (const Panel& panel : panels) {
        if (tasks.parallel.is_cancelled()) return;
        if (panel.columns % kernels.float_lanes != 0)
          std::memset(weights, 0, panel.vectors * vector_size * 4);
        pack_float_panel(kernels.float_lanes, buffers.input<float>(1) + right, tasks.column_stride,
                         tasks.term_stride, tasks.sizes.depth, panel, weights);
        kernels.float_gemm[panel.vectors - 1](
            {rows, weights, as_count(panel.columns), bias.as<float>() + panel.first, clamp.lowest,
             clamp.highest, buffers.output<float>() + first_row * columns + panel.first, columns});
      }
    });
  };
  return through_floats(context, {operands.input(0), operands.input(1)}, operands.output(),
                        std::move(kernel));
}

class ComputedCodes {
 public:
  KVANT_SETUP ComputedCodes(Context& context, Kernel& kernel, const MatMul& layer,
                            const Operands& operands, const GemmSpec& product)
      : kernels_(context.kernels),
        format_(kernels_.gemm.format),
        tasks_(context, layer, operands, format_.element_bytes, format_.lanes * format_.group),
        problem_(describe(product, operands)),
        input_(problem_.input, format_),
        panels_(make_panels(tasks_.sizes.columns, 1, format_.lanes, kernels_.gemm.vectors)),
        vector_bytes_(vector_bytes(format_, 1, tasks_.sizes.depth)),
        terms_(problem_, format_, std::vector<std::int32_t>(tasks_.sizes.columns)),
        factors_(
            row_sum_factors(format_, problem_.weight_dtype, problem_.columns->weight_zero_points)),
        requantizer_(kernels_, product, *problem_.columns),
        staging_(tasks_.parallel.reserve<std::byte>(
            kernel, tasks_.rows_per_tile * tasks_.sizes.depth * format_.element_bytes)),
        packed_(tasks_.parallel.reserve<std::byte>(kernel, panels_[0].vectors * vector_bytes_)),
        starts_(tasks_.parallel.reserve<std::int32_t>(kernel, tasks_.sizes.columns)),
        row_sums_(tasks_.parallel.reserve<std::int32_t>(kernel, tasks_.rows_per_tile)) {
    if (!problem_.output && !Requantizer::works_in_place(product))
      apart_ = kernel.reserve<std::int32_t>(product.output().count());
  }

  void operator()(const Buffers& buffers) const {
    tasks_.run([&](std::int64_t left, std::int64_t right, std::int64_t first_row, const Rows& rows,
                   int thread) {
      run(buffers, buffers.input<std::uint8_t>(0) + left, buffers.input<std::uint8_t>(1) + right,
          first_row, rows, thread);
    });
  }

 private:
  static IntegerProblem describe(const GemmSpec& product, const Operands& operands) {
    IntegerProblem problem{
        .shape = {.columns = product.layout().columns},
        .weight_dtype = product.right().dtype,
        .columns = std::make_shared<const ColumnConstants>(
            column_zero_points(product),
            product.requantizations(product.left().quant.scale(), constant_bias(operands))),
        .input = byte_codes(product.left())};
    problem.output = direct_codes(product, problem.columns->requantizations);
    return problem;
  }

  void run(const Buffers& buffers, const std::uint8_t* left, const std::uint8_t* right,
           std::int64_t first_row, Rows rows, int thread) const {
    const std::int64_t columns = tasks_.sizes.columns;
    rows.base = staging_.in(buffers, thread);
    kernels_.gemm.stage({.input = left,
                         .lines = 1,
                         .length = rows.count * rows.length,
                         .flip = input_.flip,
                         .output = staging_.in(buffers, thread)});
    IntegerGemm gemm{.rows = rows,
                     .weights = packed_.in(buffers, thread),
                     .output_stride = as_count(columns * problem_.output_bytes())};
    if (!factors_.empty()) {
      gemm.row_sums = row_sums_.in(buffers, thread);
      kernels_.gemm.row_sums(rows, row_sums_.in(buffers, thread));
    }
    void* output = apart_ ? apart_->in(buffers) : buffers.output();
    const ByteMatrix matrix{right,
                            problem_.weight_dtype,
                            problem_.columns->weight_zero_points.data(),
                            tasks_.column_stride,
                            tasks_.term_stride,
                            1,
                            rows.length};
    std::int32_t* starts = starts_.in(buffers, thread);
    for (const Panel& panel : panels_) {
      if (tasks_.parallel.is_cancelled()) return;
      if (rows.length % format_.group != 0)
        std::memset(packed_.in(buffers, thread), 0, panel.vectors * vector_bytes_);
      packer_.pack(matrix, panel, packed_.in(buffers, thread), starts);
      gemm.terms = terms_.from(panel.first);
      for (std::int64_t c = 0; c < panel.columns; ++c) {
        std::int32_t& start = starts[panel.first + c];
        start = static_cast<std::int32_t>(gemm.terms.start[c] -
                                          std::int64_t{input_.zero_point} * start);
      }
      gemm.terms.start = starts + panel.first;
      gemm.row_sum_factors = factors_.empty() ? nullptr : factors_.data() + panel.first;
      gemm.columns = as_count(panel.columns);
      gemm.output = static_cast<std::byte*>(output) +
                    (first_row * columns + panel.first) * problem_.output_bytes();
      kernels_.gemm.multiply[panel.vectors - 1](gemm);
    }
    if (!problem_.output)
      requantizer_.run(static_cast<std::int32_t*>(output), buffers.output(),
                       {first_row, rows.count, 0, columns});
  }

  const MicroKernels& kernels_;
  DotFormat format_;
  MatMulTasks tasks_;
  IntegerProblem problem_;
  FormattedInput input_;
  std::vector<Panel> panels_;
  std::int64_t vector_bytes_;
  ColumnArrays terms_;
  std::vector<std::int32_t> factors_;
  Requantizer requantizer_;
  PanelPacker packer_{kernels_.gemm, 1, tasks_.sizes.depth};
  ThreadScratch<std::byte> staging_;
  ThreadScratch<std::byte> packed_;
  ThreadScratch<std::int32_t> starts_;
  ThreadScratch<std::int32_t> row_sums_;
  std::optional<Scratch<std::int32_t>> apart_;
};

}  // namespace

KVANT_SETUP KernelFactory computed_matmul_operator(const Layer& layer, const Operands& operands) {
  const auto* matmul = layer.as<MatMul>();
  if (matmul == nullptr || matmul->transpose_left || operands.input(0).count() == 0 ||
      operands.output().count() == 0 || (operands.has_input(2) && !operands.input(2).constant)) {
    return {};
  }
  const GemmSpec product = matmul->product(operands);
  if (product.is_dynamic() || product.layout().depth > 0x1p20) return {};
  if (!product.is_exact()) {
    if (!is_streamable(product.left()) || !is_streamable(product.right()) ||
        !is_streamable(product.output()))
      return {};
    return [matmul, &operands](Context& context) {
      return computed_floats(context, *matmul, operands);
    };
  }
  if (!has_byte_operands(product) || product.layout().depth > safe_sum_depth ||
      !is_8_bit(product.left().dtype) || !is_8_bit(product.right().dtype))
    return {};
  return [matmul, &operands, product](Context& context) {
    Kernel kernel{.name = "int8 matmul"};
    kernel.run = ComputedCodes(context, kernel, *matmul, operands, product);
    return kernel;
  };
}

}  // namespace kvant::core::cpu
