#pragma once

#include "backends/cuda/kernels/launch.h"
#include "base/limits.h"

// From a thread's number to its elements. No tensor has 2^31 elements, so 32 bits suffice.
namespace kvant::core::cuda {

// Divides numbers below 2^31 by a multiplication, since a GPU has no divider.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(std::int64_t value) : value_(static_cast<std::uint32_t>(value)) {
    while (std::int64_t{1} << shift_ < value) ++shift_;
    multiplier_ =
        static_cast<std::uint32_t>((((std::int64_t{1} << shift_) - value) << 32) / value + 1);
  }

  KVANT_FUNCTOR std::uint32_t value() const { return value_; }
  KVANT_FUNCTOR std::uint32_t quotient(std::uint32_t number) const {
    return (static_cast<std::uint32_t>(std::uint64_t{number} * multiplier_ >> 32) + number) >>
           shift_;
  }
  // Returns the remainder, and leaves the quotient in `number`.
  KVANT_FUNCTOR std::uint32_t take(std::uint32_t& number) const {
    const std::uint32_t whole = number;
    number = quotient(whole);
    return whole - number * value_;
  }

 private:
  std::uint32_t value_ = 1;
  std::uint32_t multiplier_ = 1;
  int shift_ = 0;
};

// Walks a box of elements in two tensors at once. Negative strides wrap around.
struct Walk {
  struct Offsets {
    std::uint32_t first = 0;
    std::uint32_t second = 0;
  };

  int rank = 0;
  Divisor sizes[max_rank];  // the fastest axis first
  Offsets strides[max_rank];

  KVANT_FUNCTOR Offsets operator()(std::uint32_t index) const {
    Offsets offsets;
    KVANT_ROLLED
    for (int axis = 0; axis < rank; ++axis) {
      const std::uint32_t place = sizes[axis].take(index);
      offsets.first += place * strides[axis].first;
      offsets.second += place * strides[axis].second;
    }
    return offsets;
  }
};

// Up to four elements that one thread handles together: `first`, `first + step` and so on.
struct Run {
  std::uint32_t first = 0;
  int length = 0;
  std::uint32_t step = 1;

  KVANT_FUNCTOR bool is_vector() const { return length == 4 && step == 1 && first % 4 == 0; }
  KVANT_FUNCTOR Run from(std::uint32_t element) const { return {element, length, step}; }
};

// Cuts rows of `width` elements into runs.
struct Rows {
  std::uint32_t width = 1;
  Divisor runs;

  static Rows of(std::int64_t width) {
    return {static_cast<std::uint32_t>(width), Divisor((width + 3) / 4)};
  }
  KVANT_FUNCTOR Run run_at(std::uint32_t column) const {
    return {column, static_cast<int>(min(width - column, 4U))};
  }
  // Returns a run within its row, and leaves the row in `index`.
  KVANT_FUNCTOR Run take(std::uint32_t& index) const { return run_at(runs.take(index) * 4); }
};

// One axis of a window. A transposed convolution is a mirrored window over an input whose pixels
// lie `spread` apart.
struct Slide {
  std::int32_t input = 1;
  std::int32_t stride = 1;
  std::int32_t dilation = 1;
  std::int32_t padding = 0;
  Divisor size;
  Divisor output;
  Divisor spread;

  // The input place that a tap reads, or -1.
  KVANT_FUNCTOR std::int32_t source(std::int32_t origin, std::uint32_t tap) const {
    auto at = static_cast<std::uint32_t>(origin + static_cast<std::int32_t>(tap) * dilation);
    if (spread.value() > 1 && (at >> 31 != 0 || spread.take(at) != 0)) return -1;
    return holds(at) ? static_cast<std::int32_t>(at) : -1;
  }
  KVANT_FUNCTOR bool holds(std::uint32_t at) const {
    return at < static_cast<std::uint32_t>(input);
  }
  KVANT_FUNCTOR std::int32_t take_origin(std::uint32_t& pixel) const {
    return static_cast<std::int32_t>(output.take(pixel)) * stride - padding;
  }
};

// A window over the height and width of a batch of images. Pixels count through the whole batch.
struct PlaneWindow {
  struct Origin {
    std::int32_t image_row = 0;
    std::int32_t y = 0;
    std::int32_t x = 0;
  };

  Slide height;
  Slide width;

  KVANT_FUNCTOR std::uint32_t taps() const { return height.size.value() * width.size.value(); }
  KVANT_FUNCTOR Origin origin(std::uint32_t output_pixel) const {
    const std::int32_t x = width.take_origin(output_pixel);
    const std::int32_t y = height.take_origin(output_pixel);
    return {static_cast<std::int32_t>(output_pixel) * height.input, y, x};
  }
  // The input pixel that a tap reads, or -1 in the padding.
  KVANT_FUNCTOR std::int32_t source(const Origin& origin, std::uint32_t tap) const {
    const std::int32_t x = width.source(origin.x, width.size.take(tap));
    const std::int32_t y = height.source(origin.y, tap);
    return x < 0 || y < 0 ? -1 : (origin.image_row + y) * width.input + x;
  }
};

// The same with a third axis, in front.
struct VolumeWindow {
  struct Origin {
    std::int32_t volume_plane = 0;
    std::int32_t z = 0;
    PlaneWindow::Origin in_plane;
  };

  Slide depth;
  PlaneWindow plane;
  Divisor plane_taps;
  Divisor plane_pixels;  // of the output

  KVANT_FUNCTOR std::uint32_t taps() const { return depth.size.value() * plane_taps.value(); }
  KVANT_FUNCTOR Origin origin(std::uint32_t output_pixel) const {
    const PlaneWindow::Origin in_plane = plane.origin(plane_pixels.take(output_pixel));
    const std::int32_t z = depth.take_origin(output_pixel);
    return {static_cast<std::int32_t>(output_pixel) * depth.input, z, in_plane};
  }
  KVANT_FUNCTOR std::int32_t source(const Origin& origin, std::uint32_t tap) const {
    const std::int32_t pixel = plane.source(origin.in_plane, plane_taps.take(tap));
    const std::int32_t z = depth.source(origin.z, tap);
    if (pixel < 0 || z < 0) return -1;
    return (origin.volume_plane + z) * plane.height.input * plane.width.input + pixel;
  }
};

}  // namespace kvant::core::cuda
