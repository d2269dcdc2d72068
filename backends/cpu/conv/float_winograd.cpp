#include <algorithm>

#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "layers/nn/winograd.h"

// A task transforms the inputs of some tiles, and goes through the panels. It transforms each
// panel's weights as it needs them, a row of points at a time, so they take no more memory than for
// any other convolution.
namespace kvant::core::cpu {
namespace {

class FloatWinograd {
 public:
  KVANT_SETUP FloatWinograd(Context& context, Kernel& kernel, const WeightedGemm& work)
      : kernels_(context.kernels),
        shape_(work.shape.along_width()),
        down_{shape_.height},
        across_{shape_.width},
        tiles_(shape_.batch * down_.tiles() * across_.tiles()),
        panels_(make_panels(shape_.columns, 1, kernels_.float_lanes, kernels_.float_gemm_vectors)),
        weights_(float_panels(context, work, panels_)),
        bias_(real_biases(work.product, work.bias)),
        clamp_{work.product.options().clamp.lowest, work.product.options().clamp.highest},
        epilogue_(run_epilogue(kernels_, work.epilogue, shape_.columns)),
        parallel_(context, shape_.multiply_accumulates() / 2 / kernels_.float_lanes),
        tile_floats_(round_up(shape_.channels, kernels_.float_lanes)) {
    const std::int64_t points = std::int64_t{down_.points()} * across_.points();
    const std::int64_t most =
        clamped<std::int64_t>(context.caches.level2 / 8 / (points * tile_floats_), 48, 96) / 6 * 6;
    // With few tiles, threads share the panels instead, and each transforms all inputs.
    const bool shares_panels = tiles_ < 24 * parallel_.size() && panels_.size() > 1;
    block_tiles_ = shares_panels ? round_up(divide_up(tiles_, divide_up(tiles_, most)), 6)
                                 : parallel_.piece(tiles_, most, 6);
    panel_runs_ = shares_panels ? min<std::int64_t>(std::ssize(panels_), parallel_.size()) : 1;
    for (std::int64_t tile = 0; tile < block_tiles_; ++tile)
      offsets_.push_back(static_cast<std::int32_t>(tile * tile_floats_ * 4));
    // Planes a power of two apart would share a set of the cache.
    point_floats_ = block_tiles_ * tile_floats_ + 16;
    const std::int64_t strip_columns =
        min(across_.input, (block_tiles_ + 2 * across_.dilation) * 4 + 2 * across_.dilation);
    strip_floats_ = down_.size > 1 ? round_up(strip_columns * shape_.channels, 16) + 16 : 0;
    const std::int64_t width = std::int64_t{panels_[0].vectors} * kernels_.float_lanes;
    zeros_ = Bytes::reserve(max(max(strip_floats_, tile_floats_), width) * 4);
    strips_ = parallel_.reserve<float>(kernel, 6 * strip_floats_);
    inputs_ = parallel_.reserve<float>(kernel, points * point_floats_);
    transformed_ = parallel_.reserve<float>(kernel, across_.points() * shape_.channels * width);
    sums_ = parallel_.reserve<float>(kernel, (6 + 6 * 4) * (block_tiles_ * width + 16));
    places_ = parallel_.reserve<TileEnding::Place>(kernel, 4 * block_tiles_);
    // Transformed weights are kept if they are small; or if a few tiles would not repay making them
    // in each run, and they at most double.
    const std::int64_t kept_bytes = total_vectors(panels_) * vector_floats() * points * 4;
    if (kept_bytes > context.caches.level2 / 3 && (tiles_ > 12 || points > 6)) return;
    kept_ = context.weights->get(work.filters.source,
                                 FloatWeightsKey(FloatWeightsKey::Form::winograd, work,
                                                 kernels_.float_lanes, kernels_.float_gemm_vectors),
                                 [&] {
                                   const Bytes all = Bytes::allocate(kept_bytes);
                                   for (const Panel& panel : panels_) {
                                     for (int i = 0; i < down_.points(); ++i)
                                       transform_weights(panel, i, place_in(all, panel, i));
                                   }
                                   return all;
                                 });
  }

  void operator()(const Buffers& buffers) const {
    const std::int64_t blocks = divide_up(tiles_, block_tiles_);
    parallel_.run(blocks * panel_runs_, [&](std::int64_t index, int thread) {
      const std::int64_t first = index % blocks * block_tiles_;
      const std::int64_t count = min(block_tiles_, tiles_ - first);
      for_each_strip(first, count, [&](const Strip& strip) {
        transform_strip(buffers, strip, thread);
        find_places(strip, places_.in(buffers, thread));
      });
      const std::int64_t first_panel = std::ssize(panels_) * (index / blocks) / panel_runs_;
      const std::int64_t end_panel = std::ssize(panels_) * (index / blocks + 1) / panel_runs_;
      for (std::int64_t i = first_panel; i < end_panel && !parallel_.is_cancelled(); ++i)
        multiply(buffers, panels_[i], count, thread);
      if (!epilogue_) return;
      const std::int64_t column = panels_[first_panel].first;
      const Panel& last = panels_[end_panel - 1];
      for_each_strip(first, count, [&](const Strip& strip) {
        finish_strip(buffers, strip, column, last.first + last.columns - column);
      });
    });
  }

 private:
  // Neighbouring tiles of one row of them.
  struct Strip {
    std::int64_t item;
    std::int64_t y;
    std::int64_t x;
    std::int64_t count;
    std::int64_t place;  // among the task's tiles
  };

  template <class Visit>
  void for_each_strip(std::int64_t first, std::int64_t count, const Visit& visit) const {
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t row = (first + done) / across_.tiles();
      const std::int64_t x = (first + done) % across_.tiles();
      const Strip strip{row / down_.tiles(), row % down_.tiles(), x,
                        min(count - done, across_.tiles() - x), done};
      visit(strip);
      done += strip.count;
    }
  }

  void transform_strip(const Buffers& buffers, const Strip& strip, int thread) const {
    const std::int64_t channels = shape_.channels;
    const std::int64_t left = clamped<std::int64_t>(across_.input_of(strip.x, 0), 0, across_.input);
    const std::int64_t right = clamped<std::int64_t>(
        across_.input_of(strip.x + strip.count - 1, across_.points() - 1) + 1, left, across_.input);
    FloatTransform downward{.count = as_count((right - left) * channels),
                            .output = strips_.in(buffers, thread),
                            .stride = as_count(strip_floats_)};
    bool has_row = true;
    for (int i = 0; i < down_.points(); ++i) {
      const std::int64_t y = down_.input_of(strip.y, i);
      has_row = down_.contains(y);
      downward.lines[i] =
          has_row ? buffers.input<float>(0) +
                        ((strip.item * down_.input + y) * across_.input + left) * channels
                  : zeros_.as<float>();
    }
    if (down_.size > 1) kernels_.transform_inputs(downward);
    for (std::int64_t tile = 0; tile < strip.count; ++tile) {
      const std::int64_t first = across_.input_of(strip.x + tile, 0);
      for (int i = 0; i < down_.points(); ++i) {
        const float* row = down_.size > 1 ? downward.output + i * strip_floats_ : downward.lines[0];
        FloatTransform sideways{.count = as_count(channels),
                                .output = inputs_.in(buffers, thread) +
                                          i * point_floats_ * across_.points() +
                                          (strip.place + tile) * tile_floats_,
                                .stride = as_count(point_floats_)};
        for (int k = 0; k < across_.points(); ++k) {
          const std::int64_t x = first + k * across_.dilation;
          sideways.lines[k] = across_.contains(x) && (has_row || down_.size > 1)
                                  ? row + (x - left) * channels
                                  : zeros_.as<float>();
        }
        if (across_.size > 1) {
          kernels_.transform_inputs(sideways);
        } else {
          std::copy_n(sideways.lines[0], channels, sideways.output);
        }
      }
    }
  }

  // The last transform is down, once for each output across; or else it is across.
  int endings() const { return down_.size > 1 ? across_.outputs() : 1; }
  const TiledAxis& last_axis() const { return down_.size > 1 ? down_ : across_; }

  void find_places(const Strip& strip, TileEnding::Place* places) const {
    const std::int64_t y = down_.output_of(strip.y, 0);
    const auto inside = [&](std::int64_t place) {
      return min<std::int64_t>(divide_up(last_axis().output - place, last_axis().dilation),
                               last_axis().outputs());
    };
    const std::int64_t rows = down_.size > 1 ? inside(y) : 0;
    for (std::int64_t tile = 0; tile < strip.count; ++tile) {
      std::int64_t x = across_.output_of(strip.x + tile, 0);
      for (int k = 0; k < endings(); ++k, x += across_.dilation) {
        places[k * block_tiles_ + strip.place + tile] = {
            as_count(((strip.item * down_.output + y) * across_.output + x) * shape_.columns),
            as_count(x >= across_.output ? 0 : (down_.size > 1 ? rows : inside(x)))};
      }
    }
  }

  std::int64_t vector_floats() const { return shape_.channels * kernels_.float_lanes; }

  float* place_in(const Bytes& all, const Panel& panel, int point_down) const {
    return all.as<float>() +
           (panel.vectors_before * down_.points() + std::int64_t{point_down} * panel.vectors) *
               across_.points() * vector_floats();
  }

  void transform_weights(const Panel& panel, int point_down, float* output) const {
    kernels_.transform_weights(
        {weights_->as<float>() + panel.vectors_before * shape_.taps() * vector_floats(),
         as_count(panel.vectors * vector_floats()), static_cast<int>(down_.size),
         static_cast<int>(across_.size), point_down, output});
  }

  void multiply(const Buffers& buffers, const Panel& panel, std::int64_t tiles, int thread) const {
    const Count width = Count{panel.vectors} * kernels_.float_lanes;
    const Count plane = as_count(block_tiles_) * width + 16;
    const Count panel_floats = as_count(shape_.channels) * width;
    float* const row_sums = sums_.in(buffers, thread);  // [point across][tile][width]
    float* const sums = row_sums + 6 * plane;           // [ending][point][tile][width]
    const bool has_both = down_.size > 1 && across_.size > 1;
    for (int i = 0; i < down_.points(); ++i) {
      float* weights = kept_ ? place_in(*kept_, panel, i) : transformed_.in(buffers, thread);
      if (!kept_) transform_weights(panel, i, weights);
      FloatTransform sideways{
          .count = as_count(tiles) * width, .output = sums + i * plane, .stride = 6 * plane};
      for (int k = 0; k < across_.points(); ++k) {
        const float* terms =
            inputs_.in(buffers, thread) + (i * across_.points() + k) * point_floats_;
        float* target = has_both ? row_sums + k * plane : sums + (i + k) * plane;
        kernels_.float_gemm[panel.vectors - 1](
            {{reinterpret_cast<const std::byte*>(terms), offsets_.data(), as_count(tiles),
              offsets_.data(), 1, as_count(shape_.channels)},
             weights + k * panel_floats,
             width,
             zeros_.as<float>(),
             -infinity,
             infinity,
             target,
             width});
        sideways.lines[k] = target;
      }
      if (has_both) kernels_.transform_sums(sideways, across_.outputs());
    }
    const std::int64_t step = last_axis().dilation * (down_.size > 1 ? across_.output : 1);
    for (Count k = 0; k < endings(); ++k) {
      kernels_.end_tiles({sums + k * 6 * plane, plane, width,
                          places_.in(buffers, thread) + k * block_tiles_, as_count(tiles),
                          last_axis().outputs(), as_count(panel.columns),
                          bias_.as<float>() + panel.first, clamp_,
                          buffers.output<float>() + panel.first, as_count(step * shape_.columns)});
    }
  }

  void finish_strip(const Buffers& buffers, const Strip& strip, std::int64_t column,
                    std::int64_t columns) const {
    for (int i = 0; i < down_.outputs() && down_.output_of(strip.y, i) < down_.output; ++i) {
      const std::int64_t row =
          (strip.item * down_.output + down_.output_of(strip.y, i)) * across_.output;
      const auto finish = [&](std::int64_t x, std::int64_t pixels) {
        if (x < across_.output)
          epilogue_(buffers, {row + x, min(pixels, across_.output - x), column, columns});
      };
      // The tiles of whole periods have all their outputs side by side.
      for (std::int64_t tile = strip.x, end = strip.x + strip.count; tile < end;) {
        const std::int64_t phase = tile % across_.dilation;
        const std::int64_t whole =
            phase == 0 ? (end - tile) / across_.dilation * across_.dilation : 0;
        const std::int64_t count = whole > 0 ? whole : min(across_.dilation - phase, end - tile);
        if (whole > 0) finish(across_.output_of(tile, 0), whole * across_.outputs());
        for (int k = 0; whole == 0 && k < across_.outputs(); ++k)
          finish(across_.output_of(tile, k), count);
        tile += count;
      }
    }
  }

  const MicroKernels& kernels_;
  ProblemShape shape_;
  TiledAxis down_;
  TiledAxis across_;
  std::int64_t tiles_;
  std::vector<Panel> panels_;
  std::shared_ptr<const Bytes> weights_;
  std::shared_ptr<const Bytes> kept_;  // the transformed weights, or null
  Bytes bias_;
  FloatRange clamp_;
  AfterRegion epilogue_;
  ParallelFor parallel_;
  std::int64_t tile_floats_;
  std::int64_t block_tiles_ = 0;
  std::int64_t panel_runs_ = 1;
  std::int64_t point_floats_ = 0;
  std::int64_t strip_floats_ = 0;
  std::vector<std::int32_t> offsets_;
  Bytes zeros_;
  ThreadScratch<float> strips_;       // the inputs, transformed down
  ThreadScratch<float> inputs_;       // [point][tile][channel]
  ThreadScratch<float> transformed_;  // weights
  ThreadScratch<float> sums_;
  ThreadScratch<TileEnding::Place> places_;  // [ending][tile]
};

}  // namespace

KVANT_SETUP Kernel prepare_float_winograd(Context& context, const WeightedGemm& work) {
  Kernel kernel{.name = "float winograd"};
  kernel.run = FloatWinograd(context, kernel, work);
  return kernel;
}

}  // namespace kvant::core::cpu
