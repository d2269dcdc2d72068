#include "layers/nn/sampling.h"

#include <algorithm>
#include <array>

#include "layers/core/float_kernel.h"

namespace kvant::core {
namespace {

// No member has a default, since lists of these are made for each pixel.
struct SampleTap {
  std::int32_t offset;  // in elements
  float weight;
};

constexpr int most_sample_taps = 64;  // of a cubic over three axes
constexpr float far_place = 0x1p30F;

template <int Width>
void add_tap_block(const float* from, const SampleTap* taps, int count, float* to) {
  std::array<float, Width> sums = {};
  for (int i = 0; i < count; ++i) {
    const float* pixel = from + taps[i].offset;
    // Left as a loop, it becomes vectors; unrolled first, the compiler tries that across taps.
#pragma GCC unroll 4
    for (int c = 0; c < Width; ++c) sums[c] += pixel[c] * taps[i].weight;
  }
  for (int c = 0; c < Width; ++c) to[c] += sums[c];
}

// Gathering bounds this, so the vectors of each architecture's baseline are enough.
void add_taps(const float* from, const SampleTap* taps, int count, std::int64_t channels,
              float* to) {
  std::int64_t c = 0;
  for (; c + 16 <= channels; c += 16) add_tap_block<16>(from + c, taps, count, to + c);
  for (; c < channels; ++c) add_tap_block<1>(from + c, taps, count, to + c);
}

KVANT_SETUP Kernel sampling_kernel(const Operands& operands, const PixelSampler& sampler) {
  return float_kernel(operands, {.run = [sampler](const Buffers& buffers) {
                        if (sampler.check) sampler.check(buffers);
                        sampler.run(buffers, 0, sampler.pixels);
                      }});
}

// Where a place beyond the edge reads, or -1 for a zero.
std::int64_t padded_place(const GridSample& layer, std::int64_t place, std::int64_t size) {
  if (layer.padding == GridSample::Padding::zeros) return -1;
  if (layer.padding == GridSample::Padding::border || size == 1) return place < 0 ? 0 : size - 1;
  const bool repeats_edge = layer.units == GridSample::Units::edges;
  const std::int64_t period = repeats_edge ? 2 * size : 2 * size - 2;
  const std::int64_t turn = (place % period + period) % period;
  return turn < size ? turn : period - turn - (repeats_edge ? 1 : 0);
}

// Returns how many taps there are along one axis, at most four.
int grid_taps(const GridSample& layer, float x, std::int64_t size, std::int64_t stride,
              SampleTap* taps) {
  const auto length = static_cast<float>(size);
  if (layer.units == GridSample::Units::edges) x = ((x + 1) * length - 1) / 2;
  if (layer.units == GridSample::Units::corners) x = (x + 1) / 2 * (length - 1);
  x = is_nan(x) ? -far_place : clamped(x, -far_place, far_place);
  int count = 0;
  const auto add = [&](std::int64_t place, float weight) {
    if (place < 0 || place >= size) place = padded_place(layer, place, size);
    if (place >= 0) taps[count++] = {static_cast<std::int32_t>(place * stride), weight};
  };
  if (layer.mode == GridSample::Mode::nearest) {
    add(static_cast<std::int32_t>(round_half_even(x)), 1);
    return count;
  }
  auto low = static_cast<std::int32_t>(x);
  low -= static_cast<float>(low) > x ? 1 : 0;
  const float share = x - static_cast<float>(low);
  if (layer.mode == GridSample::Mode::linear) {
    add(low, 1 - share);
    add(low + 1, share);
    return count;
  }
  const auto inner = [](float d) { return (1.25F * d - 2.25F) * d * d + 1; };
  const auto outer = [](float d) { return (((d - 5) * d + 8) * d - 4) * -0.75F; };
  add(low - 1, outer(1 + share));
  add(low, inner(share));
  add(low + 1, inner(1 - share));
  add(low + 2, outer(2 - share));
  return count;
}

// The samples of one bin of a box, along one axis.
class BinAxis {
 public:
  BinAxis(const RoiAlign& layer, float from, float to, std::int64_t bins, std::int64_t bin,
          std::int64_t size, std::int64_t stride)
      : size_(size), stride_(stride) {
    const float shift = layer.half_pixel ? 0.5F : 0;
    from = from * layer.scale - shift;
    const float extent = to * layer.scale - shift - from;
    width_ = (layer.half_pixel ? extent : max(extent, 1.0F)) / static_cast<float>(bins);
    start_ = from + static_cast<float>(bin) * width_;
    end = samples = static_cast<std::int32_t>(layer.samples);
    if (samples > 0 || !(width_ > 0) || !is_finite(start_)) return;
    // A box may be any size, so only the samples near the picture are visited.
    samples = static_cast<std::int32_t>(-round_down(-min(width_, far_place)));
    const float before = (-1 - start_) / width_ * static_cast<float>(samples) - 1;
    first = static_cast<std::int32_t>(clamped(before, 0.0F, static_cast<float>(samples)));
    end = static_cast<std::int32_t>(min<std::int64_t>(samples, first + 2 * size + 8));
  }

  // Returns false for a sample outside the picture.
  bool taps(std::int32_t sample, std::array<SampleTap, 2>& pair) const {
    const float x =
        start_ + (static_cast<float>(sample) + 0.5F) * width_ / static_cast<float>(samples);
    if (!(x >= -1 && x <= static_cast<float>(size_))) return false;
    const std::int64_t low = min(static_cast<std::int64_t>(max(x, 0.0F)), size_ - 1);
    const std::int64_t high = min(low + 1, size_ - 1);
    const float share = high == low ? 0 : max(x, 0.0F) - static_cast<float>(low);
    pair[0] = {static_cast<std::int32_t>(low * stride_), 1 - share};
    pair[1] = {static_cast<std::int32_t>(high * stride_), share};
    return true;
  }

  std::int32_t samples = 0;
  std::int32_t first = 0;
  std::int32_t end = 0;

 private:
  std::int64_t size_;
  std::int64_t stride_;
  float start_ = 0;
  float width_ = 0;
};

void pool_bin(bool takes_max, const float* picture, const BinAxis& down, const BinAxis& across,
              std::int64_t channels, float* to) {
  std::array<SampleTap, most_sample_taps> taps;
  int count = 0;
  const auto flush = [&] {
    if (!takes_max) add_taps(picture, taps.data(), count, channels, to);
    for (int i = 0; takes_max && i < count; ++i) {
      for (std::int64_t c = 0; c < channels; ++c)
        to[c] = max(to[c], picture[taps[i].offset + c] * taps[i].weight);
    }
    count = 0;
  };
  std::fill_n(to, channels, takes_max ? -infinity : 0);
  std::int64_t inside = 0;
  std::array<SampleTap, 2> ys;
  std::array<SampleTap, 2> xs;
  for (std::int32_t row = down.first; row < down.end; ++row) {
    if (!down.taps(row, ys)) continue;
    for (std::int32_t column = across.first; column < across.end; ++column) {
      if (!across.taps(column, xs)) continue;
      if (count == most_sample_taps) flush();
      for (const SampleTap& y : ys) {
        for (const SampleTap& x : xs) taps[count++] = {y.offset + x.offset, y.weight * x.weight};
      }
      ++inside;
    }
  }
  flush();
  const std::int64_t samples = max<std::int64_t>(std::int64_t{down.samples} * across.samples, 1);
  if (!takes_max) {
    for (std::int64_t c = 0; c < channels; ++c) to[c] /= static_cast<float>(samples);
  } else if (inside < samples) {
    for (std::int64_t c = 0; c < channels; ++c) to[c] = max(to[c], 0.0F);
  }
}

}  // namespace

KVANT_SETUP void GridSample::fields(Fields& fields) {
  fields.choice("mode", mode, {"linear", "nearest", "cubic"});
  fields.choice("padding", padding, {"zeros", "border", "reflection"});
  fields.choice("units", units, {"edges", "corners", "pixels"});
}

KVANT_SETUP void GridSample::infer(Operands& operands) {
  operands.expect(2, 2);
  operands.expect_reals();
  const Shape& x = operands.input(0).shape;
  const Shape& grid = operands.input(1).shape;
  require(x.rank() >= 3 && x.rank() <= 5 && grid.rank() >= 2 && may_be_equal(grid[0], x[0]) &&
              may_be_equal(grid[-1], x.rank() - 2),
          "its grid ", grid, " does not hold places in the channels-last input ", x);
  Ints dims = grid.dims();
  dims.back() = x[-1];
  const Shape& output = operands.outputs[0].shape = Shape::partial(dims);
  require(x.count() != 0 || output.count() <= 0, "its input ", x, " is empty");
}

PixelSampler GridSample::sampler(const Operands& operands) const {
  const Shape& x = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  const std::int64_t item_pixels = output.count(1, output.rank() - 1);
  const auto run = [item_pixels, dims = x.dims(), strides = x.strides(), *this](
                       const Buffers& buffers, std::int64_t first, std::int64_t pixels) {
    const std::int64_t axes = std::ssize(dims) - 2;
    const std::int64_t channels = dims.back();
    std::array<SampleTap, most_sample_taps> taps;
    std::array<SampleTap, 4> along;
    for (std::int64_t pixel = first; pixel < first + pixels;) {
      const std::int64_t item = pixel / item_pixels;
      const std::int64_t end = min(min((item + 1) * item_pixels, first + pixels), pixel + 256);
      if (is_cancelled()) return;
      std::fill_n(buffers.output<float>() + pixel * channels, (end - pixel) * channels, 0.0F);
      for (; pixel < end; ++pixel) {
        const float* place = buffers.input<float>(1) + (pixel + 1) * axes;
        int count = grid_taps(*this, place[-1], dims[1], strides[1], taps.data());
        for (std::int64_t axis = 2; axis <= axes; ++axis) {
          const int width = grid_taps(*this, place[-axis], dims[axis], strides[axis], along.data());
          for (int i = count; i-- > 0;) {  // backwards, so as to grow the list in place
            const SampleTap tap = taps[i];
            for (int k = 0; k < width; ++k)
              taps[i * width + k] = {tap.offset + along[k].offset, tap.weight * along[k].weight};
          }
          count *= width;
        }
        add_taps(buffers.input<float>(0) + item * strides[0], taps.data(), count, channels,
                 buffers.output<float>() + pixel * channels);
      }
    }
  };
  return {.pixels = output[0] * item_pixels, .run = run};
}

KVANT_SETUP Kernel GridSample::reference(const Operands& operands) const {
  return sampling_kernel(operands, sampler(operands));
}

std::int64_t GridSample::steps(const Operands& operands) const {
  const int doublings = mode == Mode::nearest ? 0 : mode == Mode::linear ? 1 : 2;
  return operands.output().count() << (doublings * (operands.input(0).shape.rank() - 2));
}

KVANT_SETUP void RoiAlign::fields(Fields& fields) {
  fields("rows", rows);
  fields("columns", columns);
  fields("samples", samples);
  fields("scale", scale);
  fields("half_pixel", half_pixel);
  fields("takes_max", takes_max);
}

KVANT_SETUP void RoiAlign::infer(Operands& operands) {
  operands.expect(3, 3);
  const Operand& x = operands.input(0);
  const Operand& boxes = operands.input(1);
  const Operand& items = operands.input(2);
  require(x.is_real() && x.shape.rank() == 4 && operands.output().is_real(), "its input is ", x,
          "; expected real [batch, height, width, channels]");
  require(boxes.is_real() && is_integer(items.dtype) && !items.quant && items.shape.rank() == 1 &&
              may_be_equal(boxes.shape, Shape::partial({items.shape[0], 4})),
          "its boxes are ", boxes, " and their items ", items,
          "; expected real [count, 4] and plain integer [count]");
  require(rows > 0 && columns > 0, "it has ", rows, " by ", columns, " bins");
  require(samples >= 0 && samples <= most_samples, "it takes ", samples,
          " samples along a bin; expected 0 to ", most_samples);
  const Shape& output = operands.outputs[0].shape =
      Shape::partial({boxes.shape[0], rows, columns, x.shape[3]});
  require(x.count() != 0 || output.count() <= 0, "its input ", x.shape, " is empty");
}

PixelSampler RoiAlign::sampler(const Operands& operands) const {
  const Shape& x = operands.input(0).shape;
  const std::int64_t boxes = operands.output().shape[0];
  const auto check = [boxes, batch = x[0]](const Buffers& buffers) {
    for (std::int64_t i = 0; i < boxes; ++i) {
      const double item = buffers.input<float>(2)[i];
      require(item >= 0 && item < static_cast<double>(batch), "box ", i, " is in item ", item,
              " of a batch of ", batch);
    }
  };
  const auto run = [dims = x.dims(), strides = x.strides(), *this](
                       const Buffers& buffers, std::int64_t first, std::int64_t pixels) {
    for (std::int64_t pixel = first; pixel < first + pixels && !is_cancelled(); ++pixel) {
      const std::int64_t index = pixel / (rows * columns);
      const float* box = buffers.input<float>(1) + 4 * index;
      const auto item = static_cast<std::int64_t>(buffers.input<float>(2)[index]);
      pool_bin(takes_max, buffers.input<float>(0) + item * strides[0],
               {*this, box[1], box[3], rows, pixel / columns % rows, dims[1], strides[1]},
               {*this, box[0], box[2], columns, pixel % columns, dims[2], strides[2]}, dims[3],
               buffers.output<float>() + pixel * dims[3]);
    }
  };
  return {operands.output().shape.count(0, 3), check, run};
}

KVANT_SETUP Kernel RoiAlign::reference(const Operands& operands) const {
  return sampling_kernel(operands, sampler(operands));
}

std::int64_t RoiAlign::steps(const Operands& operands) const {
  // Without a number of samples, a bin may cover the picture.
  const std::int64_t most = samples > 0 ? samples * samples : operands.input(0).shape.count(1, 3);
  return operands.output().count() * min<std::int64_t>(4 * most, INT32_MAX);
}

}  // namespace kvant::core
