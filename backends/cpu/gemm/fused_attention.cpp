#include "backends/cpu/gemm/fused_attention.h"

#include <array>
#include <numeric>

#include "backends/cpu/ops/operators.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"

namespace kvant::core::cpu {
namespace {

// Finds the part of an input that some rows of a stage's output read. Rows are counted through all
// items of the batch.
class InputWindow {
 public:
  InputWindow(const TensorType& input, const Shape& output, bool follows_rows)
      : batch_(Ints(output.dims().begin(), output.dims().end() - 2)), item_rows_(output[-2]) {
    Ints dims = input.shape.dims();
    dims.insert(dims.begin(), output.rank() - input.shape.rank(), 1);
    const Shape whole = dims;
    const std::int64_t row_bytes = whole[-1] * bytes_of(input.dtype);
    matrix_ = {whole[-2], whole[-1]};
    row_stride_ = follows_rows && whole[-2] > 1 ? row_bytes : 0;
    item_strides_ = broadcast_strides(Ints(dims.begin(), dims.end() - 2), batch_);
    for (std::int64_t& stride : item_strides_) stride *= whole[-2] * row_bytes;
  }

  Shape shape(std::int64_t rows) const {
    return row_stride_ == 0 ? matrix_ : matrix_.with(0, rows);
  }
  std::int64_t offset(std::int64_t row) const {
    return strided_offset(row / item_rows_, batch_, item_strides_) + row % item_rows_ * row_stride_;
  }

 private:
  Shape batch_;
  std::int64_t item_rows_;
  Shape matrix_;
  std::int64_t row_stride_ = 0;
  Ints item_strides_;
};

// One stage, prepared as an ordinary layer of a row tile's shape.
class TileStage {
 public:
  KVANT_SETUP TileStage(Context& context, const FusedAttention::Stage& stage, std::int64_t rows)
      : scores_(stage.scores) {
    Operands operands = stage.operands;
    for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
      Operand& input = *operands.inputs[i];
      std::optional<InputWindow>& window = windows_.emplace_back();
      const bool is_table = i == 1 && stage.layer.as<Lookup>() != nullptr;
      if (is_table) continue;
      window.emplace(input, operands.output().shape, i == 0 || stage.layer.as<MatMul>() == nullptr);
      const Shape shape = window->shape(rows);
      if (input.constant && shape.count() == input.count()) {
        input.constant = input.constant->reshaped(shape);
      } else {
        input.constant.reset();
      }
      input.shape = shape;
    }
    Layer layer = stage.layer;
    if (const auto* softmax = stage.layer.as<Softmax>())
      layer = Softmax{.beta = softmax->beta, .logarithmic = softmax->logarithmic};
    layer = layer.resolve(operands);
    const KernelFactory factory = find_factory(layer, operands, context.packing);
    kernel_ = factory ? factory(context) : layer.reference(operands);
  }

  const Kernel& kernel() const { return kernel_; }
  std::size_t input_count() const { return windows_.size(); }

  void run(const void* const* wholes, std::int64_t row, const void* scores, void* output,
           std::byte* scratch) const {
    std::array<const void*, FusedAttention::most_stage_inputs> inputs{};
    for (std::size_t i = 0; i < windows_.size(); ++i) {
      inputs[i] = scores_ == i ? scores
                               : static_cast<const std::byte*>(wholes[i]) +
                                     (windows_[i] ? windows_[i]->offset(row) : 0);
    }
    kernel_.run({inputs.data(), &output, scratch});
  }

 private:
  std::optional<std::size_t> scores_;
  std::vector<std::optional<InputWindow>> windows_;  // by input; none for a table
  Kernel kernel_;
};

class FusedAttentionKernel {
 public:
  KVANT_SETUP FusedAttentionKernel(Context& context, Kernel& kernel,
                                   const FusedAttention& attention)
      : parallel_(context, static_cast<double>(attention.multiply_accumulates({})) / 16) {
    const Operand& output = attention.stages.back().operands.output();
    output_row_bytes_ = output.shape[-1] * bytes_of(output.dtype);
    std::int64_t score_row_bytes = 1;
    for (const FusedAttention::Stage& stage : attention.stages) {
      const Operand& result = stage.operands.output();
      span_ = std::gcd(span_, result.shape[-2]);
      if (&result != &output)
        score_row_bytes =
            max<std::int64_t>(score_row_bytes, result.shape[-1] * bytes_of(result.dtype));
    }
    spans_ = output.count() / output.shape[-1] / span_;
    // Each tile packs the keys and values again, which fewer rows would not repay.
    rows_ =
        min(max<std::int64_t>(context.caches.level2 / 4 / score_row_bytes / 24 * 24, 96), span_);
    if (spans_ % parallel_.size() != 0) rows_ = parallel_.piece(span_, rows_, 8);
    tiles_ = divide_up(span_, rows_);

    const Unshared unshared(context);
    std::int64_t scratch_bytes = 0;
    const auto prepare = [&](std::int64_t rows) {
      std::vector<TileStage> stages;
      for (const FusedAttention::Stage& stage : attention.stages) {
        scratch_bytes =
            max(scratch_bytes, stages.emplace_back(context, stage, rows).kernel().scratch_bytes);
      }
      return stages;
    };
    whole_ = prepare(rows_);
    if (span_ % rows_ != 0) last_ = prepare(span_ % rows_);
    scratch_ = parallel_.reserve<std::byte>(kernel, scratch_bytes);
    for (auto& scores : scores_)
      scores = parallel_.reserve<std::byte>(kernel, rows_ * score_row_bytes);
    kernel.name = whole_.front().kernel().name + ", softmax, matmul";
  }

  void operator()(const Buffers& buffers) const {
    parallel_.run(spans_ * tiles_, [&](std::int64_t index, int thread) {
      const std::int64_t first = index % tiles_ * rows_;
      const std::int64_t row = index / tiles_ * span_ + first;
      const std::vector<TileStage>& stages = first + rows_ <= span_ ? whole_ : last_;
      const void* const* inputs = buffers.inputs;
      std::byte* from = scores_[0].in(buffers, thread);
      std::byte* to = scores_[1].in(buffers, thread);
      for (const TileStage& stage : stages) {
        if (&stage == &stages.back()) to = buffers.output<std::byte>() + row * output_row_bytes_;
        stage.run(inputs, row, from, to, scratch_.in(buffers, thread));
        inputs += stage.input_count();
        std::swap(from, to);
      }
    });
  }

 private:
  ParallelFor parallel_;
  std::int64_t output_row_bytes_ = 0;
  // Rows that lie in one item of every stage's batch. Grouped queries make the items differ.
  std::int64_t span_ = 0;
  std::int64_t spans_ = 0;
  std::int64_t rows_ = 0;   // of a tile
  std::int64_t tiles_ = 0;  // of a span
  std::vector<TileStage> whole_;
  std::vector<TileStage> last_;
  ThreadScratch<std::byte> scratch_;
  std::array<ThreadScratch<std::byte>, 2> scores_;
};

}  // namespace

KVANT_SETUP KernelFactory fused_attention_operator(const Layer& layer,
                                                   const Operands& /*operands*/) {
  const auto* attention = layer.as<FusedAttention>();
  if (attention == nullptr) return {};
  return [attention](Context& context) {
    Kernel kernel;
    kernel.run = FusedAttentionKernel(context, kernel, *attention);
    return kernel;
  };
}

}  // namespace kvant::core::cpu
