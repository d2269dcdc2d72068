#include <cstring>

#include "backends/cpu/conv/depthwise_packing.h"

namespace kvant::core::cpu {
namespace {

struct DepthwiseKey {
  IntegerWeightsKey weights;
  std::int64_t pixels;
  std::int64_t block_rows;
  std::int64_t stride;

  bool operator==(const DepthwiseKey&) const = default;
};

// Works on row tiles of blocks, and within each on strips of columns, whose lines stay in L1.
class DepthwiseConvolution {
 public:
  KVANT_SETUP DepthwiseConvolution(Context& context, Kernel& kernel, const IntegerProblem& problem)
      : kernels_(context.kernels),
        shape_(problem.shape),
        layout_(problem, kernels_.depthwise_format, kernels_.sliding_depthwise[0][0] != nullptr),
        input_(problem.input, kernels_.depthwise_format),
        output_bytes_(problem.output_bytes()),
        weights_(context.weights->get(
            problem.filters.source,
            DepthwiseKey{problem.weights_key(kernels_.depthwise_format), layout_.pixels,
                         layout_.block_rows, shape_.height.stride},
            [&] {
              return pack_depthwise(problem, layout_, kernels_.depthwise_format, *context.weights);
            })),
        terms_(problem, kernels_.depthwise_format, weights_->column_sums, layout_.pixels),
        parallel_(context, 2 * shape_.multiply_accumulates() / kernels_.depthwise_format.lanes /
                               layout_.group),
        strip_pixels_(shape_.width.output) {
    // Where blocks share lines, the first block of each row tile pays for all of its own.
    const std::int64_t fewest_blocks =
        max<std::int64_t>(2 * (layout_.lines - layout_.line_step), 1);
    const std::int64_t room = context.caches.level1 / 3 / 4;
    const std::int64_t fitting_pixels =
        room / (lines_of(fewest_blocks) * shape_.width.stride * shape_.channels);
    const std::int64_t tile = 8 * layout_.pixels;
    if (layout_.slide > 0)
      strip_pixels_ = min(max(fitting_pixels / tile * tile, 2 * tile), strip_pixels_);
    line_words_ =
        round_up(Reach(shape_.width, 0, min(strip_pixels_ + tile / 2, shape_.width.output)).size() *
                     shape_.channels,
                 16);

    const std::int64_t blocks =
        divide_up(divide_up(shape_.height.output, layout_.phases), layout_.block_rows);
    blocks_per_tile_ =
        parallel_.piece(blocks, max(room / (line_words_ * layout_.line_step), fewest_blocks));
    row_tiles_ = divide_up(blocks, blocks_per_tile_);
    words_ = parallel_.reserve<std::uint32_t>(kernel, lines_of(blocks_per_tile_) * line_words_);
    padding_ = parallel_.reserve<std::uint8_t>(kernel, line_words_);
    make_offsets();
  }

  const std::vector<std::int32_t>& column_sums() const { return weights_->column_sums; }

  void operator()(const Buffers& buffers, const IntegerCall& call) const {
    parallel_.run(shape_.batch * row_tiles_ * layout_.phases, [&](std::int64_t index, int thread) {
      const std::int64_t row_tile = index / layout_.phases;
      const std::int64_t first_row =
          index % layout_.phases +
          row_tile % row_tiles_ * blocks_per_tile_ * layout_.block_rows * layout_.phases;
      const std::int64_t rows = min(divide_up(shape_.height.output - first_row, layout_.phases),
                                    blocks_per_tile_ * layout_.block_rows);
      if (rows > 0) run(buffers, call, {row_tile / row_tiles_, first_row, rows, thread});
    });
  }

 private:
  struct RowTile {
    std::int64_t item;
    std::int64_t first_row;
    std::int64_t rows;  // `phases` apart
    int thread;
  };

  std::int64_t lines_of(std::int64_t blocks) const {
    return (blocks - 1) * layout_.line_step + layout_.lines;
  }
  std::int64_t first_pixel(const RowTile& row_tile, std::int64_t row) const {
    return row_tile.item * shape_.pixels() +
           (row_tile.first_row + row * layout_.phases) * shape_.width.output;
  }

  void make_offsets() {
    const std::int64_t width = shape_.width.output;
    const std::int64_t channels = shape_.channels;
    for (std::int64_t line = 0; line < weights_->parts * layout_.lines; ++line) {
      for (std::int64_t x = 0; x < (layout_.slide > 0 ? 1 : shape_.width.size); ++x) {
        tap_offsets_.push_back(static_cast<std::int32_t>(line % layout_.lines * line_words_ +
                                                         x * shape_.width.dilation * channels));
      }
    }
    for (std::int64_t block = 0; layout_.slide == 0 && block < blocks_per_tile_; ++block) {
      for (std::int64_t place = 0; place < width; place += layout_.pixels) {
        const std::int64_t x = min(place, width - layout_.pixels);
        input_offsets_.push_back(static_cast<std::int32_t>(block * layout_.line_step * line_words_ +
                                                           x * shape_.width.stride * channels));
        output_offsets_.push_back(static_cast<std::int32_t>(
            (block * layout_.block_rows * layout_.phases * width + x) * channels));
      }
    }
  }

  void interleave_strip(const Buffers& buffers, const IntegerCall& call, const RowTile& row_tile,
                        const Reach& across) const {
    const WindowAxis& down = shape_.height;
    const std::int64_t channels = shape_.channels;
    const auto* image = static_cast<const std::uint8_t*>(call.input) +
                        row_tile.item * shape_.input_size() + across.first * channels;
    Interleaving task{.before = as_count(across.before * channels),
                      .length = as_count(across.length * channels),
                      .after = as_count(across.after * channels),
                      .flip = input_.flip,
                      .fill = input_.padding(call, row_tile.item),
                      .output = words_.in(buffers, row_tile.thread)};
    const std::int64_t used_slots = (layout_.block_rows - 1) * down.stride + down.size;
    std::uint8_t* padding = nullptr;
    for (std::int64_t row = 0; row < row_tile.rows; row += layout_.block_rows) {
      for (std::int64_t line = row == 0 ? 0 : layout_.lines - layout_.line_step;
           line < layout_.lines; ++line) {
        for (std::int64_t i = 0; i < layout_.group; ++i) {
          // A slot whose weights are all zero may hold any row, so it takes one that is in cache.
          const std::int64_t slot = line * layout_.group + i;
          const std::int64_t y =
              down.source(row_tile.first_row + row * layout_.phases,
                          layout_.line_step == layout_.lines ? min(slot, used_slots - 1) : slot);
          if (!down.contains(y) && padding == nullptr) {
            padding = padding_.in(buffers, row_tile.thread);
            std::memset(padding, task.fill ^ task.flip, task.length);
          }
          task.lines[i] = down.contains(y) ? image + y * shape_.width.input * channels : padding;
        }
        kernels_.interleave(task);
        task.output += line_words_;
      }
    }
  }

  void multiply_strip(const Buffers& buffers, const IntegerCall& call, const RowTile& row_tile,
                      std::int64_t x, std::int64_t pixels) const {
    const std::int64_t channels = shape_.channels;
    const std::uint32_t* words = words_.in(buffers, row_tile.thread);
    const std::byte* weights = weights_->weights.data();
    for (std::int64_t row = 0; row < min(layout_.block_rows, row_tile.rows);
         ++row, weights += row_weight_bytes_) {
      const std::int64_t blocks = divide_up(row_tile.rows - row, layout_.block_rows);
      std::byte* output = static_cast<std::byte*>(call.output) +
                          (first_pixel(row_tile, row) + x) * channels * output_bytes_;
      if (layout_.slide == 0) {
        kernels_.depthwise({words, input_offsets_.data(), output_offsets_.data(),
                            as_count(blocks * divide_up(pixels, layout_.pixels)),
                            tap_offsets_.data(), std::ssize(tap_offsets_), weights,
                            as_count(layout_.pixels * channels), terms_.from(0), output});
        continue;
      }
      kernels_.sliding_depthwise[shape_.width.size == 5 ? 1 : 0][layout_.slide - 1](
          {.words = words,
           .rows = as_count(blocks),
           .row_words = as_count(layout_.line_step * line_words_),
           .pixels = as_count(pixels),
           .pixel_words = as_count(shape_.width.stride * channels),
           .place_pixels = as_count(layout_.pixels),
           .column_pitch = as_count(shape_.width.dilation * channels),
           .line_offsets = tap_offsets_.data(),
           .lines = std::ssize(tap_offsets_),
           .weights = weights,
           .channels = as_count(layout_.pixels * channels),
           .terms = terms_.from(0),
           .output = output,
           .row_bytes =
               as_count(layout_.block_rows * layout_.phases * shape_.width.output * channels)});
    }
  }

  void run(const Buffers& buffers, const IntegerCall& call, const RowTile& row_tile) const {
    const std::int64_t width = shape_.width.output;
    for (std::int64_t x = 0, pixels = 0; x < width; x += pixels) {
      // A short rest joins the last strip.
      pixels = width - x <= strip_pixels_ + 4 * layout_.pixels ? width - x : strip_pixels_;
      interleave_strip(buffers, call, row_tile, Reach(shape_.width, x, pixels));
      multiply_strip(buffers, call, row_tile, x, pixels);
    }
    if (call.after == nullptr) return;
    const std::int64_t together = layout_.phases == 1 ? row_tile.rows : 1;
    for (std::int64_t row = 0; row < row_tile.rows; row += together) {
      (*call.after)(buffers, {first_pixel(row_tile, row), together * width, 0, shape_.columns});
    }
  }

  const MicroKernels& kernels_;
  ProblemShape shape_;
  DepthwiseLayout layout_;
  FormattedInput input_;
  std::int64_t output_bytes_;
  std::shared_ptr<const PackedDepthwise> weights_;
  std::int64_t row_weight_bytes_ = std::ssize(weights_->weights.span()) / layout_.block_rows;
  ColumnArrays terms_;
  ParallelFor parallel_;
  std::int64_t strip_pixels_;
  std::int64_t line_words_ = 0;
  std::int64_t blocks_per_tile_ = 1;
  std::int64_t row_tiles_ = 1;
  ThreadScratch<std::uint32_t> words_;
  ThreadScratch<std::uint8_t> padding_;
  std::vector<std::int32_t> input_offsets_;
  std::vector<std::int32_t> output_offsets_;
  std::vector<std::int32_t> tap_offsets_;  // for sliding kernels, of each line's first
};

std::int64_t depthwise_packed_bytes(const MicroKernels& kernels, const ProblemShape& shape) {
  const DepthwiseLayout layout({.shape = shape}, kernels.depthwise_format, false);
  return layout.block_rows * layout.lines * shape.width.size * shape.channels * 4;
}

KVANT_SETUP std::optional<PreparedGemm> prepare_depthwise(Context& context, Kernel& kernel,
                                                          const IntegerProblem& problem) {
  return PreparedGemm::of("depthwise", DepthwiseConvolution(context, kernel, problem));
}

}  // namespace

const IntegerAlgorithm depthwise_algorithm = {[](const MicroKernels&, const ProblemShape& shape,
                                                 const Filters&) { return shape.is_depthwise(); },
                                              depthwise_packed_bytes, prepare_depthwise};

}  // namespace kvant::core::cpu
