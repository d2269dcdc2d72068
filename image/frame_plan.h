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
  std::array<Component, 3> list;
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

// red = y + red_v * v, and so on, where y = (Y - black) * gain, and U and V are less 128.
struct YuvMatrix {
  float black = 0;
  float gain = 1;
  float red_v = 0;
  float green_u = 0;
  float green_v = 0;
  float blue_u = 0;
};

// A pixel value becomes `(pixel - mean) * gain` steps of the output's scale.
struct ChannelLevels {
  float mean = 0;
  float gain = 1;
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
  std::array<ChannelLevels, 3> levels;  // by the model's channels
  NarrowRounding rounding;              // for integer types
  float padding = 0;
};

void resample(const FramePlan& plan);

}  // namespace kvant::core
