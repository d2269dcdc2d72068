#include "base/error.h"
#include "image/frame_plan.h"

namespace kvant::core {
namespace {

Rect region_of(const Frame& frame, const Rect& asked) {
  if (asked == Rect()) return {0, 0, frame.width, frame.height};
  require(asked.x >= 0 && asked.y >= 0 && asked.width > 0 && asked.height > 0 &&
              asked.width <= frame.width - asked.x && asked.height <= frame.height - asked.y,
          "the region ", asked.width, "x", asked.height, " at (", asked.x, ", ", asked.y,
          ") does not lie inside the ", frame.width, "x", frame.height, " frame");
  return asked;
}

// `zoom` is the pixels per output that keeps proportions.
Sampling sampling_of(Fit fit, double zoom, int first_pixel, int pixels, int outputs) {
  int used = outputs;
  if (fit == Fit::letterbox)
    used = static_cast<int>(clamped(pixels / zoom + 0.5, 1.0, 1.0 * outputs));
  const int first = (outputs - used) / 2;
  const double scale = fit == Fit::crop ? zoom : static_cast<double>(pixels) / used;
  const double offset = first_pixel + (pixels - scale * used) / 2 - first * scale;
  return {first, first + used, first_pixel, first_pixel + pixels, scale, offset};
}

YuvMatrix matrix_of(ColorSpace space) {
  const bool bt709 = space == ColorSpace::bt709_limited || space == ColorSpace::bt709_full;
  const bool full = space == ColorSpace::bt601_full || space == ColorSpace::bt709_full;
  // The shares of red and blue in luma.
  const float red = bt709 ? 0.2126F : 0.299F;
  const float blue = bt709 ? 0.0722F : 0.114F;
  const float green = 1 - red - blue;
  const float chroma_gain = full ? 1.0F : 255.0F / 224;
  const float red_v = 2 * (1 - red) * chroma_gain;
  const float blue_u = 2 * (1 - blue) * chroma_gain;
  return {full ? 0.0F : 16.0F,    full ? 1.0F : 255.0F / 219, red_v,
          -blue_u * blue / green, -red_v * red / green,       blue_u};
}

void set_levels(FramePlan& plan, const FrameOptions& options, const TensorType& type) {
  const bool is_default =
      options.mean == decltype(options.mean){} && options.deviation == options.mean;
  // Without a normalization, bytes and plain integers take pixels as they are.
  const bool takes_pixels = is_default && (is_8_bit(type.dtype) || !type.is_real());
  if (!is_float(type.dtype)) {
    // Wider types hold more than a picture can need, or `NarrowRounding` can round.
    constexpr std::int64_t reach = 1 << 21;
    const std::int32_t zero =
        takes_pixels ? (type.dtype == DType::int8 ? -128 : 0) : type.quant.zero_point();
    plan.rounding = NarrowRounding::of({zero, max(lowest_code(type.dtype), zero - reach),
                                        min(highest_code(type.dtype), zero + reach)});
  }
  if (takes_pixels) return;
  for (int channel = 0; channel < plan.channels; ++channel) {
    const float mean = options.mean[channel];
    const float deviation = is_default ? 255 : options.deviation[channel];
    require(is_finite(mean) && is_finite(deviation) && deviation != 0, "channel ", channel,
            " has the mean ", mean, " and the deviation ", deviation,
            "; expected finite numbers, and a deviation that is not 0");
    plan.levels[channel] = {mean, 1 / (deviation * type.quant.scale())};
  }
}

void set_target(FramePlan& plan, const FrameOptions& options, const TensorType& type, void* data) {
  const bool fits = is_float(type.dtype) || is_8_bit(type.dtype) || is_16_bit(type.dtype) ||
                    type.dtype == DType::int32;
  if (!fits || !type.quant.has_one_scale()) {
    fail(Fault::unsupported, "a picture cannot fill ", type,
         "; expected floats, or integers of 8 to 32 bits with one scale");
  }
  const PictureAxes axes = PictureAxes::of(type.shape.dims(), options.layout);
  require(type.count() > 0, "a picture cannot fill the empty shape ", type.shape);
  const std::int64_t batch = axes.batch < 0 ? 1 : type.shape[axes.batch];
  require(options.batch_index >= 0 && options.batch_index < batch, "there is no item ",
          options.batch_index, " in a batch of ", batch);
  plan.data = static_cast<std::byte*>(data) + type.bytes() / batch * options.batch_index;
  plan.dtype = type.dtype;
  plan.width = static_cast<int>(type.shape[axes.columns]);
  plan.height = static_cast<int>(type.shape[axes.rows]);
  plan.channels = axes.channels < 0 ? 1 : static_cast<int>(type.shape[axes.channels]);
  plan.channels_first = axes.channels < axes.rows;
  plan.bgr = options.bgr;
  require(options.padding >= 0 && options.padding <= 255, "the padding is ", options.padding,
          "; expected 0 to 255");
  plan.padding = options.padding;
}

}  // namespace

PictureAxes PictureAxes::of(const Ints& dims, PictureLayout layout) {
  const int rank = static_cast<int>(dims.size());
  for (const std::int64_t channels : {3, 1}) {
    if (rank != 3 && rank != 4) break;
    const int batch = rank - 4;
    if (layout != PictureLayout::channels_first && dims[rank - 1] == channels) {
      return {batch, rank - 3, rank - 2, rank - 1};
    }
    if (layout != PictureLayout::channels_last && dims[rank - 3] == channels) {
      return {batch, rank - 2, rank - 1, rank - 3};
    }
  }
  // A single row is a flattened input, whose width and height nobody knows.
  if (rank == 2 && dims[0] != 1) return {};
  fail(Fault::invalid_argument, "a picture cannot fill the shape ", to_text(dims),
       "; expected [batch, height, width, channels] or [batch, channels, height, width], with 1 or "
       "3 channels");
}

FramePlan plan_frame(const Frame& frame, const FrameOptions& options, const TensorType& type,
                     void* data) {
  FramePlan plan{.components = components_of(frame), .matrix = matrix_of(frame.color_space)};
  set_target(plan, options, type, data);
  set_levels(plan, options, type);
  const Rect region = region_of(frame, options.region);
  const double across = static_cast<double>(region.width) / plan.width;
  const double down = static_cast<double>(region.height) / plan.height;
  const double zoom = options.fit == Fit::crop ? min(across, down) : max(across, down);
  plan.columns = sampling_of(options.fit, zoom, region.x, region.width, plan.width);
  plan.rows = sampling_of(options.fit, zoom, region.y, region.height, plan.height);
  return plan;
}

FrameMapping write_frame(const Frame& frame, const FrameOptions& options, const TensorType& type,
                         void* data) {
  const FramePlan plan = plan_frame(frame, options, type, data);
  resample(plan);
  return plan.mapping();
}

}  // namespace kvant::core
