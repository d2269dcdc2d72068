#include "backends/cpu/conv/chain.h"

#include <cstring>
#include <utility>

#include "backends/cpu/ops/operators.h"

namespace kvant::core::cpu {
namespace {

// One stage, prepared as an ordinary layer of a row tile's shape.
struct RowTileKernel {
  Kernel kernel;
  std::size_t first_input = 0;
  std::vector<EpilogueStep> epilogue;

  // `first_output` is where the row tile would start in the stage's whole output.
  void run(const Buffers& buffers, const void* input, void* output, std::int64_t first_output,
           std::byte* scratch) const {
    std::array<const void*, Chain::most_stage_inputs> inputs = {input};
    for (const EpilogueStep& step : epilogue) {
      if (!step.input) continue;
      inputs[*step.input] = buffers.input<std::byte>(first_input + *step.input) +
                            (step.is_arithmetic() ? first_output : 0);
    }
    kernel.run({inputs.data(), &output, scratch});
  }
};

class ChainKernel {
 public:
  KVANT_SETUP ChainKernel(Context& context, Kernel& kernel, const Chain& chain)
      : shape_(work_of(chain, 1).shape),
        padding_(chain.stages[1].operands.input(0).quant.zero_point()),
        element_bytes_(bytes_of(chain.stages[1].operands.input(0).dtype)),
        first_shape_(first_stage_as_image(chain)),
        wide_line_(shape_.width.input * shape_.channels * element_bytes_),
        filtered_line_(shape_.width.output * shape_.channels * element_bytes_),
        output_line_(shape_.width.output * chain.stages[2].operands.output().shape[-1] *
                     element_bytes_),
        parallel_(context,
                  static_cast<double>(chain.multiply_accumulates({}) * element_bytes_) / 64),
        rows_per_tile_(even_rows_per_tile(chain.rows_per_tile)),
        row_tiles_(divide_up(shape_.height.output, rows_per_tile_)),
        next_row_tile_(parallel_.reserve<std::int64_t>(kernel, 1)) {
    const Unshared unshared(context);
    std::int64_t scratch_bytes = 0;
    const auto prepare = [&](std::size_t stage, const ProblemShape& shape) {
      WeightedGemm work = work_of(chain, stage);
      work.shape = shape;
      work.filters.source.data();  // a program pins them anyway, so evicting them is in vain
      RowTileKernel row_tile{prepare_weighted_gemm(context, work), 0, work.epilogue};
      for (std::size_t i = 0; i < stage; ++i)
        row_tile.first_input += chain.stages[i].operands.inputs.size();
      scratch_bytes = max(scratch_bytes, row_tile.kernel.scratch_bytes);
      return row_tile;
    };
    const WindowAxis& first_down = first_shape_.height;
    expand_.resize(first_down.span() * first_down.span());
    for (std::int64_t y = 0; y < first_down.output; ++y) {
      const Reach reach(first_down, y, 1);
      RowTileKernel& row = expand_[expand_index(reach)];
      if (!row.kernel.run) row = prepare(0, rows_of(first_shape_, reach.before, reach.length, 1));
    }
    const std::int64_t columns = chain.stages[2].operands.output().shape[-1];
    const auto prepare_row_tile = [&](std::int64_t rows) {
      return std::array{
          prepare(1, rows_of(shape_, 0, wide_rows(rows), rows)),
          prepare(2, ProblemShape::flat(rows * shape_.width.output, shape_.channels, columns))};
    };
    const std::int64_t last_rows = shape_.height.output - (row_tiles_ - 1) * rows_per_tile_;
    whole_ = prepare_row_tile(rows_per_tile_);
    last_ = last_rows == rows_per_tile_ ? whole_ : prepare_row_tile(last_rows);
    scratch_ = parallel_.reserve<std::byte>(kernel, scratch_bytes);
    wide_ = parallel_.reserve<std::byte>(kernel, wide_rows(rows_per_tile_) * wide_line_);
    filtered_ = parallel_.reserve<std::byte>(kernel, rows_per_tile_ * filtered_line_);
  }

  void operator()(const Buffers& buffers) const {
    for (int thread = 0; thread < parallel_.size(); ++thread)
      *next_row_tile_.in(buffers, thread) = -1;
    parallel_.run(shape_.batch * row_tiles_, [&](std::int64_t row_tile, int thread) {
      const bool follows =
          std::exchange(*next_row_tile_.in(buffers, thread), row_tile + 1) == row_tile;
      run_row_tile(buffers, row_tile / row_tiles_, row_tile % row_tiles_, follows, thread);
    });
  }

 private:
  static WeightedGemm work_of(const Chain& chain, std::size_t stage) {
    return weighted_gemm(chain.stages[stage].layer, chain.stages[stage].operands).value();
  }

  ProblemShape first_stage_as_image(const Chain& chain) const {
    ProblemShape first = work_of(chain, 0).shape;
    if (first.is_flat()) {
      first.height.input = first.height.output = shape_.height.input;
      first.width.input = first.width.output = shape_.width.input;
    }
    return first;
  }

  // Some `outputs` rows of one image, from `inputs` rows below `padding`.
  static ProblemShape rows_of(ProblemShape shape, std::int64_t padding, std::int64_t inputs,
                              std::int64_t outputs) {
    shape.batch = 1;
    WindowAxis& down = shape.height;
    down = {inputs, outputs, down.size, down.stride, down.dilation, padding};
    const WindowAxis& across = shape.width;
    const bool is_pointwise = shape.taps() == 1 && across.stride == 1 && across.pad_before == 0 &&
                              across.input == across.output && shape.groups == 1;
    return is_pointwise ? ProblemShape::flat(across.input, shape.channels, shape.columns) : shape;
  }

  std::size_t expand_index(const Reach& reach) const {
    return reach.before * first_shape_.height.span() + reach.after;
  }

  // Somewhat lower row tiles, if the threads then end sooner.
  std::int64_t even_rows_per_tile(std::int64_t most) const {
    const auto longest_share = [&](std::int64_t rows) {
      const std::int64_t row_tiles = shape_.batch * divide_up(shape_.height.output, rows);
      // Starting a row tile costs about a quarter of a row.
      return divide_up(row_tiles, parallel_.size()) * (4 * rows + 1);
    };
    std::int64_t best = most;
    for (std::int64_t rows = most - 2;
         parallel_.size() > 1 && rows >= max<std::int64_t>(most / 2, 4); rows -= 2) {
      if (longest_share(rows) < longest_share(best)) best = rows;
    }
    return best;
  }

  std::int64_t wide_rows(std::int64_t rows) const {
    return (rows - 1) * shape_.height.stride + shape_.height.span();
  }

  void run_row_tile(const Buffers& buffers, std::int64_t item, std::int64_t row_tile, bool follows,
                    int thread) const {
    const WindowAxis& down = shape_.height;
    const std::int64_t first_row = row_tile * rows_per_tile_;
    std::byte* wide = wide_.in(buffers, thread);
    std::byte* scratch = scratch_.in(buffers, thread);
    const std::int64_t kept =
        follows && row_tile > 0 ? max<std::int64_t>(down.span() - down.stride, 0) : 0;
    if (kept > 0)
      std::memmove(wide, wide + rows_per_tile_ * down.stride * wide_line_, kept * wide_line_);
    for (std::int64_t i = kept; i < wide_rows(min(rows_per_tile_, down.output - first_row)); ++i) {
      const std::int64_t y = down.source(first_row, 0) + i;
      const std::int64_t row = item * down.input + y;
      if (down.contains(y)) {
        const Reach reach(first_shape_.height, y, 1);
        const std::byte* input = buffers.input<std::byte>(0) +
                                 (item * first_shape_.input_size() +
                                  reach.first * first_shape_.width.input * first_shape_.channels) *
                                     element_bytes_;
        expand_[expand_index(reach)].run(buffers, input, wide + i * wide_line_, row * wide_line_,
                                         scratch);
      } else {
        std::memset(wide + i * wide_line_, padding_, wide_line_);
      }
    }
    const auto& [filter, project] = row_tile + 1 == row_tiles_ ? last_ : whole_;
    const std::int64_t row = item * down.output + first_row;
    std::byte* filtered = filtered_.in(buffers, thread);
    filter.run(buffers, wide, filtered, row * filtered_line_, scratch);
    project.run(buffers, filtered, buffers.output<std::byte>() + row * output_line_,
                row * output_line_, scratch);
  }

  ProblemShape shape_;  // the depthwise stage's
  int padding_;
  std::int64_t element_bytes_;
  ProblemShape first_shape_;
  std::int64_t wide_line_;  // all three in bytes
  std::int64_t filtered_line_;
  std::int64_t output_line_;
  ParallelFor parallel_;
  std::int64_t rows_per_tile_;
  std::int64_t row_tiles_;
  // A thread that goes on with this row tile still has the rows that it shares with the one before.
  ThreadScratch<std::int64_t> next_row_tile_;
  std::vector<RowTileKernel> expand_;  // for one row, by the padding above and below it
  std::array<RowTileKernel, 2> whole_;
  std::array<RowTileKernel, 2> last_;
  ThreadScratch<std::byte> scratch_;
  ThreadScratch<std::byte> wide_;
  ThreadScratch<std::byte> filtered_;
};

}  // namespace

KVANT_SETUP KernelFactory chain_operator(const Layer& layer, const Operands& /*operands*/) {
  const auto* chain = layer.as<Chain>();
  if (chain == nullptr) return {};
  return [chain](Context& context) {
    const bool is_floats = is_float(chain->stages[0].operands.input(0).dtype);
    Kernel kernel{.name = text(is_floats ? "float" : "int8", " gemm, depthwise, gemm")};
    kernel.run = ChainKernel(context, kernel, *chain);
    return kernel;
  };
}

}  // namespace kvant::core::cpu
