#pragma once

#include "image/frame.h"

// A checked frame and its target, reduced to what the pixel loops need.
namespace kvant::core {

// One colour component of a frame.
struct Component {
  const std::uint8_t* start = nullptr;
  std::size_t stride = 0;
  int step = 1;  // bytes from one sample to the next
  // One sample covers 2^shift pixels.
  int column_shift = 0;
  int row_shift = 0;
};

// Red, green and blue; Y, U and V; or grey alone.
struct Components {
  Component list[3];
  int count = 3;
  bool is_yuv = false;
};

// Fails unless the sizes, strides and planes add up.
Components components_of(const Frame& frame);

// Where the output's pixels lie in the frame, along one axis.
struct Sampling {
  int first_output = 0;  // outputs outside [first_output, end_output) are padding
  int end_output = 0;
  int first_pixel = 0;  // pixels outside [first_pixel, end_pixel) are never read
  int end_pixel = 0;
  double scale = 1;  // frame position = output position * scale + offset
  double offset = 0;
};

inline constexpr std::uint32_t whole_row_weight = 256;

// Two neighbouring samples, and the second one's share.
struct Neighbours {
  int first = 0;
  int distance = 0;  // 1, or 0 where there is only one sample
  float share = 0;
};

KVANT_FUNCTOR Neighbours neighbours_of(const Sampling& sampling, int shift, int output) {
  const int lowest = sampling.first_pixel >> shift;
  const int highest = (sampling.end_pixel - 1) >> shift;
  const double centre = ((output + 0.5) * sampling.scale + sampling.offset) * (shift > 0 ? 0.5 : 1);
  const double place = clamped<double>(centre - 0.5, lowest, highest);
  const int first = max(min(static_cast<int>(place), highest - 1), lowest);
  return {first, highest > lowest ? 1 : 0, static_cast<float>(place - first)};
}

// What the lower of two rows counts, out of `whole_row_weight`.
KVANT_FUNCTOR std::uint32_t row_weight(const Neighbours& rows) {
  return static_cast<std::uint32_t>(round_small(rows.share * whole_row_weight));
}

// Between two samples that have each been blended downwards with such weights.
KVANT_FUNCTOR float blend_across(float left, float right, float share) {
  return interpolate(left, right, share) * (1.0F / whole_row_weight);
}

// A pixel's components, in the order of `Components`.
struct Color {
  float first = 0;
  float second = 0;
  float third = 0;
};

// BT.601's weights, in a form that leaves grey pixels exact.
KVANT_FUNCTOR float grey_of(const Color& rgb) {
  return rgb.second + 0.299F * (rgb.first - rgb.second) + 0.114F * (rgb.third - rgb.second);
}

// To 0 to 255. Finite floats compare with these as their bits do, in half the instructions.
KVANT_FUNCTOR float in_pixel_range(float value) {
  return bit_cast<float>(clamped(bit_cast<std::int32_t>(value), 0, bit_cast<std::int32_t>(255.0F)));
}

// red = y + red_v * v, and so on, where y = (Y - black) * gain, and U and V are less 128.
struct YuvMatrix {
  float black = 0;
  float gain = 1;
  float red_v = 0;
  float green_u = 0;
  float green_v = 0;
  float blue_u = 0;

  KVANT_FUNCTOR float grey(float luma) const { return in_pixel_range((luma - black) * gain); }
  KVANT_FUNCTOR Color rgb(const Color& yuv) const {
    const float y = (yuv.first - black) * gain;
    const float u = yuv.second - 128;
    const float v = yuv.third - 128;
    return {in_pixel_range(y + red_v * v), in_pixel_range(y + green_u * u + green_v * v),
            in_pixel_range(y + blue_u * u)};
  }
};

// A pixel value becomes `(pixel - mean) * gain` steps of the output's scale.
struct ChannelLevels {
  float mean = 0;
  float gain = 1;

  KVANT_FUNCTOR float steps(float pixel) const { return (pixel - mean) * gain; }
};

struct FramePlan {
  Components components;
  Sampling columns;
  Sampling rows;
  YuvMatrix matrix;

  void* data = nullptr;  // of the batch's item
  DType dtype = DType::float32;
  int width = 0;
  int height = 0;
  int channels = 3;
  bool channels_first = false;
  bool bgr = false;
  ChannelLevels levels[3];  // by the model's channels
  NarrowRounding rounding;  // for integer types
  float padding = 0;

  FrameMapping mapping() const {
    return {static_cast<float>(columns.scale), static_cast<float>(rows.scale),
            static_cast<float>(columns.offset), static_cast<float>(rows.offset)};
  }
};

// Checks everything, and reads no pixel.
FramePlan plan_frame(const Frame& frame, const FrameOptions& options, const TensorType& type,
                     void* data);
void resample(const FramePlan& plan);

}  // namespace kvant::core
