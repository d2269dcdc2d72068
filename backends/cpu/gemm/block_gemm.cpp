#include "backends/cpu/gemm/row_panels.h"
#include "backends/cpu/ops/operators.h"
#include "layers/nn/block_matmul.h"
#include "layers/shape/gather.h"

// The layers that read `RowPanels`.
namespace kvant::core::cpu {
namespace {

std::vector<float> padded_bias(const Operands& operands, const RowPanels& weights) {
  std::vector<float> bias = BlockMatMul::bias(operands);
  bias.resize(weights.panels() * weights.panel_columns());
  return bias;
}

// Rows go in passes, so that a panel's sums stay in L1. A task takes a few panels, and goes through
// the depth in chunks, so that their activations stay in L2.
class BlockGemmKernel {
 public:
  KVANT_SETUP BlockGemmKernel(Context& context, Kernel& kernel, const Clamp& clamp,
                              const Operands& operands)
      : kernels_(context.kernels),
        weights_(RowPanels::of(context, operands.input(1))),
        form_index_(block_form_index(weights_->form())),
        bias_(padded_bias(operands, *weights_)),
        clamp_(clamp),
        columns_(operands.input(1).shape[0]),
        depth_(operands.input(1).shape[1]),
        rows_(operands.input(0).count() / depth_),
        // Reading the weights costs about as much as eight rows do.
        parallel_(context,
                  static_cast<double>(columns_ * depth_) * static_cast<double>(rows_ + 8) / 48) {
    const BlockForm& form = weights_->form();
    const std::int64_t row_bytes = weights_->panel_columns() * 4;
    const std::int64_t most_rows =
        min<std::int64_t>(context.caches.level1 * 5 / 8 / row_bytes, 192);
    pass_rows_ = round_up(divide_up(rows_, divide_up(rows_, max<std::int64_t>(most_rows, 16))), 2);
    group_bytes_ = form.group() == 16 ? sizeof(ActivationGroup<16>) : sizeof(ActivationGroup<32>);
    const std::int64_t blocks = depth_ / form.terms;
    const std::int64_t block_bytes = pass_rows_ * form.groups() * group_bytes_;
    const std::int64_t chunks = divide_up(blocks * block_bytes, context.caches.level2 / 2);
    chunk_blocks_ = divide_up(blocks, chunks);
    streams_ = rows_ <= 4 ? most_streams : 1;
    task_panels_ = parallel_.piece(
        weights_->panels(),
        rows_ <= 4 ? divide_up(512 << 10, weights_->panel_bytes()) : 256 / row_bytes * 2);
    activations_ = kernel.reserve<std::byte>(blocks * block_bytes);
    const std::int64_t held = chunk_blocks_ < blocks ? round_up(task_panels_, streams_) : streams_;
    sums_ = parallel_.reserve<float>(
        kernel, (held * pass_rows_ + BlockGemm::spare_rows) * weights_->panel_columns());
  }

  void operator()(const Buffers& buffers) const {
    for (std::int64_t first = 0; first < rows_ && !parallel_.is_cancelled();) {
      std::int64_t rows = min(pass_rows_, rows_ - first);
      if (rows > 4 && pairs(2)) rows -= rows % 2;
      quantize(buffers, first, rows);
      parallel_.run_pieces(weights_->panels(), task_panels_,
                           [&](std::int64_t panel, std::int64_t count, int thread) {
                             multiply(buffers, first, rows, panel, count,
                                      sums_.in(buffers, thread));
                           });
      first += rows;
    }
  }

 private:
  bool pairs(std::int64_t rows) const { return rows % 2 == 0 && kernels_.unpair_sums != nullptr; }

  void quantize(const Buffers& buffers, std::int64_t first_row, std::int64_t rows) const {
    const BlockForm& form = weights_->form();
    const auto quantize_row = kernels_.quantize_groups[form.group() / run_terms];
    // Threads take runs of terms, so that each writes cache lines of its own.
    const std::int64_t piece = rows < 16 ? depth_ : parallel_.piece(depth_, depth_, run_terms);
    parallel_.run_pieces(
        depth_, round_up(piece, run_terms),
        [&](std::int64_t first, std::int64_t count, int /*thread*/) {
          std::byte* groups = activations_.in(buffers) + first / form.group() * rows * group_bytes_;
          for (std::int64_t row = 0; row < rows; ++row) {
            quantize_row(buffers.input<float>(0) + (first_row + row) * depth_ + first,
                         as_count(count), form.zero, groups + row * group_bytes_, as_count(rows));
          }
          if (pairs(rows))
            kernels_.pair_groups[form.group() / run_terms](groups,
                                                           as_count(count / form.group() * rows));
        });
  }

  void multiply(const Buffers& buffers, std::int64_t first_row, std::int64_t rows,
                std::int64_t first_panel, std::int64_t panels, float* sums) const {
    const BlockForm& form = weights_->form();
    const auto kernel =
        (pairs(rows) ? kernels_.block_gemm_of_pairs : kernels_.block_gemm).by_form[form_index_];
    const std::int64_t blocks = depth_ / form.terms;
    const std::int64_t width = weights_->panel_columns();
    const std::int64_t stream_panels = divide_up(panels, streams_);
    BlockGemm task{.form = form,
                   .panel_stride = as_count(stream_panels * weights_->panel_bytes()),
                   .rows = as_count(rows),
                   .spare = sums};
    for (std::int64_t block = 0; block < blocks && !parallel_.is_cancelled();
         block += chunk_blocks_) {
      task.blocks = as_count(min(chunk_blocks_, blocks - block));
      task.activations = activations_.in(buffers) + block * form.groups() * rows * group_bytes_;
      task.is_first = block == 0;
      for (std::int64_t i = 0; i < stream_panels; ++i) {
        task.weights = weights_->at(first_panel + i, block);
        task.panels = as_count(divide_up(panels - i, stream_panels));
        task.sums = sums + BlockGemm::spare_rows * width +
                    (chunk_blocks_ < blocks ? i * streams_ * rows * width : 0);
        kernel(task);
        for (Count stream = 0; block + task.blocks == blocks && stream < task.panels; ++stream) {
          const std::int64_t column = (first_panel + i + stream * stream_panels) * width;
          float* whole = task.sums + stream * rows * width;
          if (pairs(rows)) kernels_.unpair_sums(whole, task.rows);
          kernels_.finish_blocks({whole, task.rows,
                                  buffers.output<float>() + first_row * columns_ + column,
                                  as_count(columns_), as_count(min(width, columns_ - column)),
                                  bias_.data() + column, clamp_.lowest, clamp_.highest});
        }
      }
    }
  }

  static constexpr int most_streams = 4;

  const MicroKernels& kernels_;
  std::shared_ptr<const RowPanels> weights_;
  int form_index_;
  std::vector<float> bias_;
  Clamp clamp_;
  std::int64_t columns_;
  std::int64_t depth_;
  std::int64_t rows_;
  ParallelFor parallel_;
  std::int64_t pass_rows_ = 0;
  std::int64_t group_bytes_ = 0;
  std::int64_t chunk_blocks_ = 0;
  std::int64_t streams_ = 1;
  std::int64_t task_panels_ = 0;
  Scratch<std::byte> activations_;
  ThreadScratch<float> sums_;
};

KVANT_SETUP Kernel prepare_half_gemm(Context& context, const Operands& operands) {
  const Operand& right = operands.input(1);
  const auto weights = RowPanels::of(context, right);
  const std::int64_t columns = right.shape[0];
  const std::int64_t depth = right.shape[1];
  const std::int64_t rows = operands.input(0).count() / depth;
  const ParallelFor parallel(context, static_cast<double>(right.count()) *
                                          static_cast<double>(rows + 4) /
                                          context.kernels.float_lanes);
  const std::int64_t pass_rows = round_up(divide_up(context.caches.level2 / 8, depth), 6);
  const std::int64_t piece =
      parallel.piece(weights->panels(), divide_up(256 << 10, weights->panel_bytes()));
  return {
      "half gemm", [=, bias = padded_bias(operands, *weights),
                    multiply = context.kernels.half_gemm[right.dtype == DType::bfloat16 ? 1 : 0]](
                       const Buffers& buffers) {
        const std::int64_t pieces = divide_up(weights->panels(), piece);
        parallel.run(divide_up(rows, pass_rows) * pieces, [&](std::int64_t index, int /*thread*/) {
          const std::int64_t row = index / pieces * pass_rows;
          const std::int64_t first = index % pieces * piece;
          for (std::int64_t panel = first; panel < min(first + piece, weights->panels()); ++panel) {
            const std::int64_t column = panel * HalfGemm::width;
            multiply({.rows = buffers.input<float>(0) + row * depth,
                      .row_stride = as_count(depth),
                      .count = as_count(min(pass_rows, rows - row)),
                      .weights = reinterpret_cast<const std::uint16_t*>(weights->at(panel)),
                      .end_term = as_count(depth),
                      .ahead = 1024,
                      .bias = bias.data() + column,
                      .output = buffers.output<float>() + row * columns + column,
                      .output_stride = as_count(columns),
                      .columns = min(HalfGemm::width, as_count(columns - column))});
          }
        });
      }};
}

KVANT_SETUP Kernel prepare_embedding(Context& context, const Gather& gather,
                                     const Operands& operands) {
  const Shape& table = operands.input(0).shape;
  return {"embedding", [weights = RowPanels::of(context, operands.input(0)), wraps = gather.wraps,
                        length = table[0], width = table[1], count = operands.input(1).count(),
                        dtype = operands.input(1).dtype](const Buffers& buffers) {
            for (std::int64_t i = 0; i < count; ++i) {
              weights->read_column(checked_index(dtype, buffers, i, length, wraps),
                                   buffers.output<float>() + i * width);
            }
          }};
}

}  // namespace

KVANT_SETUP KernelFactory row_panels_operator(const Layer& layer, const Operands& operands) {
  const std::optional<std::size_t> input = row_panels_input(layer, operands);
  if (!input || operands.output().count() == 0) return {};
  return [input = *input, &layer, &operands](Context& context) {
    Kernel kernel{.name = "block gemm"};
    if (const auto* product = layer.as<BlockMatMul>()) {
      kernel.run = BlockGemmKernel(context, kernel, product->clamp, operands);
    } else if (const auto* gather = layer.as<Gather>()) {
      kernel = prepare_embedding(context, *gather, operands);
    } else {
      kernel = prepare_half_gemm(context, operands);
    }
    kernel.keeps_weights = true;
    kernel.weights_input = input;
    return kernel;
  };
}

}  // namespace kvant::core::cpu
