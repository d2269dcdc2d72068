#include <cstdlib>
#include <cstring>

#include "backends/cpu/drivers/integer_problem.h"
#include "tensor/elements.h"

// A depthwise convolution on dot products. A group of input rows is interleaved into a line of
// words, so that one instruction does a column of the window. The rows that fill up the groups are
// not wasted: with shifted weights, the same lines serve a block of several output rows.
namespace kvant::core::cpu {
namespace {

struct DepthwiseLayout {
  std::int64_t group;           // input rows in a line
  std::int64_t lines;           // that a block reads
  std::int64_t phases = 1;      // with dilation, every `phases`th output row is an image of its own
  std::int64_t block_rows = 1;  // output rows of a block
  std::int64_t line_step;       // lines from one block to the next
  std::int64_t pixels = 1;      // side by side in one place, so that vectors are full

  DepthwiseLayout(const ProblemShape& shape, const DotFormat& format)
      : group(format.group), lines(divide_up(shape.height.size, group)), line_step(lines) {
    const WindowAxis& down = shape.height;
    if (down.stride == 1) phases = down.dilation;
    if (down.stride == 1 || down.dilation == 1) {
      block_rows = (lines * group - down.size) / down.stride + 1;
      if (block_rows * down.stride == group) line_step = 1;
    }
    const auto cost = [&](std::int64_t count) {
      return divide_up(shape.width.output, count) *
             (3 * divide_up(count * shape.channels, format.lanes) + 1);
    };
    for (std::int64_t count = 2;
         shape.width.stride == 1 && count <= shape.width.output && count * shape.channels <= 288;
         count *= 2) {
      if (cost(count) * 11 < cost(pixels) * 10) pixels = count;
    }
  }
};

struct PackedDepthwise {
  Bytes weights;  // [row of the block][vector][tap][lane][group]
  // Byte formats cannot hold all 9 bits of a weight less its zero point, so it may be a sum of
  // parts.
  std::int64_t parts = 1;
  std::vector<std::int32_t> column_sums;
};

PackedDepthwise pack_depthwise(const IntegerProblem& problem, const DepthwiseLayout& layout,
                               const DotFormat& format) {
  const ProblemShape& shape = problem.shape;
  const QuantizedTensor filters = problem.filters.read();
  PackedDepthwise packed{.column_sums = std::vector<std::int32_t>(shape.columns)};
  std::vector<std::int16_t> rest(shape.columns * shape.taps());
  for (std::int64_t c = 0, i = 0; c < shape.columns; ++c) {
    for (std::int64_t tap = 0; tap < shape.taps(); ++tap, ++i) {
      rest[i] =
          static_cast<std::int16_t>(load_integer(problem.weight_dtype, filters.codes().data(), i) -
                                    problem.weight_zero_points[c]);
      packed.column_sums[c] += rest[i];
      const int most = rest[i] < 0 ? -format.lowest_weight : 127;
      if (const int size = std::abs(rest[i]); format.element_bytes == 1 && size > most)
        packed.parts = at_least(packed.parts, divide_up(size, most));
    }
  }

  const std::int64_t channels = layout.pixels * shape.channels;
  const std::int64_t tap_size = format.lanes * layout.group;
  const std::int64_t part_size = layout.lines * shape.width.size * tap_size;
  const std::int64_t row_size = divide_up(channels, format.lanes) * packed.parts * part_size;
  packed.weights = Bytes::allocate(layout.block_rows * row_size * format.element_bytes);
  Ints places;  // of each row's taps, for the first channel and part
  for (std::int64_t row = 0; row < layout.block_rows; ++row) {
    for (std::int64_t y = 0; y < shape.height.size; ++y) {
      const std::int64_t slot = row * shape.height.stride + y;
      for (std::int64_t x = 0; x < shape.width.size; ++x) {
        places.push_back(row * row_size + (slot / layout.group * shape.width.size + x) * tap_size +
                         slot % layout.group);
      }
    }
  }
  const std::int64_t taps = shape.taps();
  for (std::int64_t c = 0; c < channels; ++c) {
    const std::int64_t first =
        c / format.lanes * packed.parts * part_size + c % format.lanes * layout.group;
    const std::int16_t* weights = rest.data() + c % shape.channels * taps;
    for (std::int64_t i = 0, tap = 0; i < std::ssize(places);
         ++i, tap = tap + 1 == taps ? 0 : tap + 1) {
      if (format.element_bytes == 2) {
        packed.weights.as<std::int16_t>()[first + places[i]] = weights[tap];
        continue;
      }
      for (int left = weights[tap], part = 0; left != 0; ++part) {
        const int piece = clamped(left, format.lowest_weight, 127);
        packed.weights.as<std::int8_t>()[first + places[i] + part * part_size] =
            static_cast<std::int8_t>(piece);
        left -= piece;
      }
    }
  }
  return packed;
}

class DepthwiseSums {
 public:
  DepthwiseSums(Context& context, Kernel& kernel, const IntegerProblem& problem)
      : kernels_(context.kernels),
        shape_(problem.shape),
        layout_(shape_, kernels_.depthwise_format),
        input_(problem.input, kernels_.depthwise_format),
        across_(shape_.width),
        line_words_(round_up(across_.size() * shape_.channels, 16)),
        output_bytes_(problem.output_bytes()),
        weights_(context.weights->get(
            problem.filters.source,
            problem.packed_layout(text("depthwise", to_text(Ints{layout_.pixels, layout_.block_rows,
                                                                 shape_.height.stride})),
                                  kernels_.depthwise_format),
            [&] { return pack_depthwise(problem, layout_, kernels_.depthwise_format); })),
        terms_(problem, kernels_.depthwise_format, weights_->column_sums, layout_.pixels),
        team_(context, shape_.multiply_accumulates() / kernels_.depthwise_format.lanes / 2) {
    const std::int64_t blocks =
        divide_up(divide_up(shape_.height.output, layout_.phases), layout_.block_rows);
    const std::int64_t fitting = context.caches.level1 / 2 / (line_words_ * 4 * layout_.line_step);
    // Where blocks share lines, the first block of each band pays for all of its own.
    band_blocks_ = team_.piece(blocks, at_least(fitting, 2 * (layout_.lines - layout_.line_step)));
    bands_ = divide_up(blocks, band_blocks_);
    words_ = team_.reserve<std::uint32_t>(kernel, lines_of(band_blocks_) * line_words_);
    padding_ = team_.reserve<std::uint8_t>(kernel, across_.length * shape_.channels);
    make_offsets();
  }

  const std::vector<std::int32_t>& column_sums() const { return weights_->column_sums; }

  void operator()(const Buffers& buffers, const IntegerCall& call) const {
    team_.run(shape_.batch * bands_ * layout_.phases, [&](std::int64_t index, int thread) {
      const std::int64_t band = index / layout_.phases;
      const std::int64_t first_row = index % layout_.phases + band % bands_ * band_blocks_ *
                                                                  layout_.block_rows *
                                                                  layout_.phases;
      if (first_row < shape_.height.output) run(buffers, call, band / bands_, first_row, thread);
    });
  }

 private:
  std::int64_t lines_of(std::int64_t blocks) const {
    return (blocks - 1) * layout_.line_step + layout_.lines;
  }

  void make_offsets() {
    const std::int64_t width = shape_.width.output;
    const std::int64_t channels = shape_.channels;
    for (std::int64_t block = 0; block < band_blocks_; ++block) {
      for (std::int64_t place = 0; place < width; place += layout_.pixels) {
        const std::int64_t x = at_most(place, width - layout_.pixels);
        input_offsets_.push_back(static_cast<std::int32_t>(block * layout_.line_step * line_words_ +
                                                           x * shape_.width.stride * channels));
        output_offsets_.push_back(static_cast<std::int32_t>(
            (block * layout_.block_rows * layout_.phases * width + x) * channels));
      }
    }
    for (std::int64_t line = 0; line < weights_->parts * layout_.lines; ++line) {
      for (std::int64_t x = 0; x < shape_.width.size; ++x) {
        tap_offsets_.push_back(static_cast<std::int32_t>(line % layout_.lines * line_words_ +
                                                         x * shape_.width.dilation * channels));
      }
    }
  }

  void interleave_band(const Buffers& buffers, const IntegerCall& call, std::int64_t item,
                       std::int64_t first_row, std::int64_t blocks, int thread) const {
    const WindowAxis& down = shape_.height;
    const std::int64_t channels = shape_.channels;
    const auto* image = static_cast<const std::uint8_t*>(call.input) + item * shape_.input_size() +
                        across_.first * channels;
    Interleaving task{.before = static_cast<std::ptrdiff_t>(across_.before * channels),
                      .length = static_cast<std::ptrdiff_t>(across_.length * channels),
                      .after = static_cast<std::ptrdiff_t>(across_.after * channels),
                      .flip = input_.flip,
                      .fill = input_.padding(call, item),
                      .output = words_.in(buffers, thread)};
    const std::int64_t used_slots = (layout_.block_rows - 1) * down.stride + down.size;
    std::uint8_t* padding = nullptr;
    for (std::int64_t block = 0; block < blocks; ++block) {
      const std::int64_t row = first_row + block * layout_.block_rows * layout_.phases;
      for (std::int64_t line = block == 0 ? 0 : layout_.lines - layout_.line_step;
           line < layout_.lines; ++line) {
        for (std::int64_t i = 0; i < layout_.group; ++i) {
          // A slot whose weights are all zero may hold any row, so it takes one that is in cache.
          const std::int64_t slot = line * layout_.group + i;
          const std::int64_t y = down.source(
              row, layout_.line_step == layout_.lines ? at_most(slot, used_slots - 1) : slot);
          if (!down.contains(y) && padding == nullptr) {
            padding = padding_.in(buffers, thread);
            std::memset(padding, task.fill ^ task.flip, task.length);
          }
          task.lines[i] = down.contains(y) ? image + y * shape_.width.input * channels : padding;
        }
        kernels_.interleave(task);
        task.output += line_words_;
      }
    }
  }

  void run(const Buffers& buffers, const IntegerCall& call, std::int64_t item,
           std::int64_t first_row, int thread) const {
    const std::int64_t width = shape_.width.output;
    const std::int64_t rows = at_most(divide_up(shape_.height.output - first_row, layout_.phases),
                                      band_blocks_ * layout_.block_rows);
    interleave_band(buffers, call, item, first_row, divide_up(rows, layout_.block_rows), thread);

    const auto first_pixel = [&](std::int64_t row) {
      return item * shape_.pixels() + (first_row + row * layout_.phases) * width;
    };
    Depthwise task{.words = words_.in(buffers, thread),
                   .input_offsets = input_offsets_.data(),
                   .output_offsets = output_offsets_.data(),
                   .tap_offsets = tap_offsets_.data(),
                   .taps = std::ssize(tap_offsets_),
                   .channels = static_cast<std::ptrdiff_t>(layout_.pixels * shape_.channels),
                   .terms = terms_.from(0)};
    for (std::int64_t row = 0; row < at_most(layout_.block_rows, rows); ++row) {
      task.places = static_cast<std::ptrdiff_t>(divide_up(rows - row, layout_.block_rows) *
                                                divide_up(width, layout_.pixels));
      task.weights = weights_->weights.data() +
                     row * (std::ssize(weights_->weights.span()) / layout_.block_rows);
      task.output =
          static_cast<std::byte*>(call.output) + first_pixel(row) * shape_.channels * output_bytes_;
      kernels_.depthwise(task);
    }
    if (call.after == nullptr) return;
    const std::int64_t together = layout_.phases == 1 ? rows : 1;
    for (std::int64_t row = 0; row < rows; row += together)
      (*call.after)(buffers, {first_pixel(row), together * width, 0, shape_.columns});
  }

  const MicroKernels& kernels_;
  ProblemShape shape_;
  DepthwiseLayout layout_;
  FormattedInput input_;
  Reach across_;
  std::int64_t line_words_;
  std::int64_t output_bytes_;
  std::shared_ptr<const PackedDepthwise> weights_;
  ColumnArrays terms_;
  Team team_;
  std::int64_t band_blocks_ = 1;
  std::int64_t bands_ = 1;
  ThreadScratch<std::uint32_t> words_;
  ThreadScratch<std::uint8_t> padding_;
  std::vector<std::int32_t> input_offsets_;
  std::vector<std::int32_t> output_offsets_;
  std::vector<std::int32_t> tap_offsets_;
};

}  // namespace

PreparedSums prepare_depthwise_sums(Context& context, Kernel& kernel,
                                    const IntegerProblem& problem) {
  DepthwiseSums sums(context, kernel, problem);
  std::vector<std::int32_t> column_sums = sums.column_sums();
  return {"depthwise", std::move(sums), std::move(column_sums)};
}

}  // namespace kvant::core::cpu
