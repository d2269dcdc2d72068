#pragma once

#include <array>

#include "tensor/tensor_type.h"

// Camera frames and pictures as model inputs. kvant.h documents the fields, in the same order.
namespace kvant::core {

enum class PixelFormat : std::uint8_t { rgb, bgr, rgba, bgra, grey, yuyv, uyvy, nv12, i420, nv21 };
enum class ColorSpace : std::uint8_t { bt601_limited, bt601_full, bt709_limited, bt709_full };
enum class Fit : std::uint8_t { stretch, crop, letterbox };
enum class PictureLayout : std::uint8_t { from_shape, channels_last, channels_first };

struct Plane {
  const std::uint8_t* data = nullptr;
  std::size_t bytes = 0;
  std::size_t stride = 0;  // 0: rows are not padded
};

struct Frame {
  PixelFormat format = PixelFormat::rgb;
  ColorSpace color_space = ColorSpace::bt601_limited;
  int width = 0;
  int height = 0;
  std::array<Plane, 3> planes{};
};

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  bool operator==(const Rect&) const = default;
};

struct FrameOptions {
  Fit fit = Fit::stretch;
  PictureLayout layout = PictureLayout::from_shape;
  Rect region;
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  float padding = 0;
  bool bgr = false;
  std::int64_t batch_index = 0;
};

// frame_x = model_x * scale_x + offset_x
struct FrameMapping {
  float scale_x = 1;
  float scale_y = 1;
  float offset_x = 0;
  float offset_y = 0;
};

// Which axes of a tensor hold a picture. -1: it has no such axis.
struct PictureAxes {
  int batch = -1;
  int rows = 0;
  int columns = 1;
  int channels = -1;

  // `dims` may hold negative, dynamic sizes. Fails unless there are 1 or 3 channels.
  static PictureAxes of(const Ints& dims, PictureLayout layout);
};

// Checks everything before it reads a pixel, and allocates nothing.
FrameMapping write_frame(const Frame& frame, const FrameOptions& options, const TensorType& type,
                         void* data);

}  // namespace kvant::core
