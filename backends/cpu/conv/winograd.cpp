#include "backends/cpu/conv/winograd_packing.h"

// 3x3 convolutions in tiles, with 4 or 2.25 multiplications for each output where there were 9.
namespace kvant::core::cpu {
namespace {

struct WinogradKey {
  IntegerWeightsKey weights;
  int tile;

  bool operator==(const WinogradKey&) const = default;
};

constexpr std::int64_t most_block_tiles = 48;

// Tasks are blocks of tiles. Each transforms its inputs, and then does one panel after another.
class WinogradConvolution {
 public:
  KVANT_SETUP WinogradConvolution(Context& context, Kernel& kernel, const IntegerProblem& problem,
                                  int tile)
      : gemm_(context.kernels.winograd->gemm),
        transforms_(tile == 2 ? context.kernels.winograd->small : context.kernels.winograd->large),
        stage_(context.kernels.winograd->stage),
        shape_(problem.shape),
        tile_(tile),
        terms_((tile + 2) * (tile + 2)),
        input_(problem.input, gemm_.format),
        output_bytes_(problem.output_bytes()),
        panels_(make_panels(shape_.columns, 1, gemm_.format.lanes, gemm_.vectors)),
        weights_(context.weights->get(
            problem.filters.source, WinogradKey{problem.weights_key(gemm_.format), tile},
            [&] { return pack_winograd(problem, tile, gemm_, panels_, *context.weights); })),
        requantizations_(problem, gemm_.format, weights_->column_sums),
        parallel_(context, shape_.multiply_accumulates() / 64),
        pitch_(round_up(shape_.channels, std::int64_t{2} * gemm_.format.lanes)),
        panel_columns_(std::int64_t{gemm_.vectors} * gemm_.format.lanes),
        tiles_across_(divide_up(shape_.width.output, tile)),
        tiles_down_(divide_up(shape_.height.output, tile)),
        tiles_(shape_.batch * tiles_down_ * tiles_across_),
        block_(block_tiles(context.caches, context.kernels.winograd->tile_rows)),
        // One cache line more, so that the planes do not all fall into the same sets.
        term_plane_(block_ * pitch_ + 32),
        sum_plane_((block_ | 1) * panel_columns_),
        patch_(parallel_.reserve<std::byte>(kernel, terms_ * shape_.channels)),
        transformed_(parallel_.reserve<std::int16_t>(kernel, terms_ * term_plane_)),
        sums_(parallel_.reserve<std::int32_t>(kernel, terms_ * sum_plane_)) {
    for (std::int64_t row = 0; row < block_; ++row)
      offsets_.push_back(static_cast<std::int32_t>(row * pitch_ * 2));
  }

  const std::vector<std::int32_t>& column_sums() const { return weights_->column_sums; }

  void operator()(const Buffers& buffers, const IntegerCall& call) const {
    parallel_.run_pieces(tiles_, block_, [&](std::int64_t first, std::int64_t count, int thread) {
      TilePlace places[most_block_tiles];
      transform_inputs(buffers, call, first, count, thread, places);
      for (const Panel& panel : panels_) multiply(buffers, call, panel, places, count, thread);
      if (call.after != nullptr) report(buffers, call, places, count);
    });
  }

 private:
  // Small weights stay in L2, and then a block should stay in L1. Others should come seldom.
  std::int64_t block_tiles(const Caches& caches, std::int64_t step) const {
    const bool near = std::ssize(weights_->panels.span()) <= caches.level2 / 2;
    const std::int64_t tile_bytes = terms_ * (2 * pitch_ + 4 * panel_columns_);
    const std::int64_t most =
        clamped<std::int64_t>((near ? caches.level2 / 8 : caches.level2 * 2 / 3) / tile_bytes,
                              2 * step, most_block_tiles);
    // Each block passes over all the weights, so a few tiles are cut no finer than the threads ask.
    const std::int64_t share = divide_up(tiles_, parallel_.size());
    return share <= min<std::int64_t>(most, 25) ? share : parallel_.even_piece(tiles_, most, step);
  }

  void transform_inputs(const Buffers& buffers, const IntegerCall& call, std::int64_t first,
                        std::int64_t count, int thread, TilePlace* places) const {
    const std::int64_t channels = shape_.channels;
    const std::int64_t line = shape_.width.input * channels;
    const std::int64_t patch_line = (tile_ + 2) * channels;
    std::int64_t x = first % tiles_across_ * tile_;
    std::int64_t y = first / tiles_across_ % tiles_down_ * tile_;
    std::int64_t item = first / tiles_across_ / tiles_down_;
    for (std::int64_t i = 0; i < count; ++i) {
      places[i] = {static_cast<std::int32_t>(item * shape_.pixels() + y * shape_.width.output + x),
                   static_cast<std::int16_t>(min(tile_, shape_.height.output - y)),
                   static_cast<std::int16_t>(min(tile_, shape_.width.output - x))};
      const Reach down(shape_.height, y, tile_);
      const Reach across(shape_.width, x, tile_);
      WinogradInput task{static_cast<const std::uint8_t*>(call.input) + item * shape_.input_size() +
                             down.first * line + across.first * channels,
                         as_count(line), as_count(channels),
                         transformed_.in(buffers, thread) + i * pitch_, as_count(term_plane_)};
      if (down.is_padded() || across.is_padded() || input_.flip != 0) {
        std::byte* patch = patch_.in(buffers, thread);
        const std::uint8_t fill = input_.padding(call, item);
        stage_({.lines = 1,
                .before = as_count(down.before * patch_line),
                .fill = fill,
                .output = patch});
        stage_({task.input, task.row_stride, as_count(down.length),
                as_count(across.before * channels), as_count(across.length * channels),
                as_count(across.after * channels), input_.flip, fill,
                patch + down.before * patch_line});
        stage_({.lines = 1,
                .before = as_count(down.after * patch_line),
                .fill = fill,
                .output = patch + (down.before + down.length) * patch_line});
        task.input = reinterpret_cast<const std::uint8_t*>(patch);
        task.row_stride = as_count(patch_line);
      }
      transforms_.transform_input(task);
      if ((x += tile_) < shape_.width.output) continue;
      x = 0;
      if ((y += tile_) < shape_.height.output) continue;
      y = 0;
      ++item;
    }
  }

  void multiply(const Buffers& buffers, const IntegerCall& call, const Panel& panel,
                const TilePlace* places, std::int64_t count, int thread) const {
    static constexpr std::int32_t zeros[16 * most_panel_vectors] = {};
    const std::int64_t vector = vector_bytes(gemm_.format, 1, shape_.channels);
    std::int32_t* sums = sums_.in(buffers, thread);
    IntegerGemm gemm{
        .rows = {reinterpret_cast<const std::byte*>(transformed_.in(buffers, thread)),
                 offsets_.data(), as_count(count), zeros, 1, as_count(shape_.channels)},
        .weights = weights_->panels.data() + panel.vectors_before * terms_ * vector,
        .columns = Count{panel.vectors} * gemm_.format.lanes,
        .terms = {zeros},
        .output = reinterpret_cast<std::byte*>(sums),
        .output_stride = as_count(panel_columns_ * 4)};
    for (std::int64_t term = 0; term < terms_; ++term) {
      gemm.upcoming = gemm.weights + panel.vectors * vector;
      gemm_.multiply[panel.vectors - 1](gemm);
      gemm.rows.base += term_plane_ * 2;
      gemm.weights = gemm.upcoming;
      gemm.output += sum_plane_ * 4;
    }
    const Count pixel_bytes = as_count(shape_.columns * output_bytes_);
    transforms_.transform_output(
        {sums, as_count(panel_columns_), as_count(sum_plane_), places, as_count(count),
         as_count(panel.columns), requantizations_.from(panel.first),
         static_cast<std::byte*>(call.output) + panel.first * output_bytes_, pixel_bytes,
         as_count(pixel_bytes * shape_.width.output)});
  }

  // Reports each row of each run of tiles that lie side by side.
  void report(const Buffers& buffers, const IntegerCall& call, const TilePlace* places,
              std::int64_t count) const {
    const std::int64_t width = shape_.width.output;
    for (std::int64_t first = 0, run = 0; first < count; first += run) {
      const std::int64_t pixel = places[first].pixel;
      run = min(count - first, tiles_across_ - pixel % width / tile_);
      const std::int64_t pixels = (run - 1) * tile_ + places[first + run - 1].columns;
      const std::int64_t together = pixels == width ? places[first].rows : 1;
      for (std::int64_t row = 0; row < places[first].rows; row += together)
        (*call.after)(buffers, {pixel + row * width, together * pixels, 0, shape_.columns});
    }
  }

  const GemmKernels& gemm_;
  WinogradKernels transforms_;
  void (*stage_)(const Staging&);  // to bytes
  ProblemShape shape_;
  std::int64_t tile_;
  std::int64_t terms_;
  FormattedInput input_;
  std::int64_t output_bytes_;
  std::vector<Panel> panels_;
  std::shared_ptr<const PackedPanels> weights_;
  ColumnArrays requantizations_;
  ParallelFor parallel_;
  std::int64_t pitch_;  // from one tile's terms to the next
  std::int64_t panel_columns_;
  std::int64_t tiles_across_;
  std::int64_t tiles_down_;
  std::int64_t tiles_;
  std::int64_t block_;
  std::int64_t term_plane_;
  std::int64_t sum_plane_;
  ThreadScratch<std::byte> patch_;
  ThreadScratch<std::int16_t> transformed_;
  ThreadScratch<std::int32_t> sums_;
  std::vector<std::int32_t> offsets_;
};

bool is_plain_3(const WindowAxis& axis) {
  return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
}

int smallest_tile(const WinogradFamily& family) {
  return family.small.transform_input != nullptr ? 2 : 4;
}

// The side of the tiles in which this 3x3 convolution is best done: 2, 4, or 0 for none.
int winograd_tile(const MicroKernels& kernels, const ProblemShape& shape) {
  if (kernels.winograd == nullptr || !is_plain_3(shape.height) || !is_plain_3(shape.width) ||
      shape.groups != 1 || shape.reversed)
    return 0;
  // Large tiles take 8 bytes for each weight, and small ones 3.6. The side does not depend on the
  // image, so that a resize seldom packs again.
  const WinogradFamily& family = *kernels.winograd;
  const std::int64_t lanes = family.gemm.format.lanes;
  const std::int64_t pairs = shape.channels * round_up(shape.columns, lanes);
  const int tile = pairs <= 160 * 160 ? 4 : 2;
  if (pairs > 320 * 320 || tile < smallest_tile(family)) return 0;

  // In vector instructions.
  const auto channels = static_cast<double>(shape.channels);
  const auto vectors = static_cast<double>(divide_up(shape.columns, lanes));
  const auto tiles = static_cast<double>(shape.batch * divide_up(shape.height.output, tile) *
                                         divide_up(shape.width.output, tile));
  const double terms = (tile + 2) * (tile + 2);
  const double transforms =
      static_cast<double>(divide_up(shape.channels, 2 * lanes)) * 10 + vectors * 12;
  const double products = vectors * channels * family.term_cost;
  const double tiled = terms * (tiles * (products + transforms) + 4 * products);
  const double direct = static_cast<double>(shape.batch * shape.pixels()) * vectors *
                        (9 * channels * family.direct_term_cost + 8);
  return tiled < 0.9 * direct ? tile : 0;
}

KVANT_SETUP std::optional<PreparedGemm> prepare_winograd(Context& context, Kernel& kernel,
                                                         const IntegerProblem& problem) {
  int tile = winograd_tile(context.kernels, problem.shape);
  while (tile > 0 && !fits_winograd(problem, tile)) tile -= 2;
  if (tile < smallest_tile(*context.kernels.winograd)) return std::nullopt;
  return PreparedGemm::of(text("winograd ", tile, "x", tile),
                          WinogradConvolution(context, kernel, problem, tile));
}

std::int64_t winograd_packed_bytes(const MicroKernels& kernels, const ProblemShape& shape) {
  const std::int64_t side = winograd_tile(kernels, shape) + 2;
  const DotFormat& format = kernels.winograd->gemm.format;
  return divide_up(shape.columns, format.lanes) * vector_bytes(format, side * side, shape.channels);
}

}  // namespace

const IntegerAlgorithm winograd_algorithm = {
    [](const MicroKernels& kernels, const ProblemShape& shape, const Filters&) {
      return winograd_tile(kernels, shape) > 0;
    },
    winograd_packed_bytes, prepare_winograd, Packing::fastest};

}  // namespace kvant::core::cpu
