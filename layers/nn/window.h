#pragma once

#include <array>

#include "layers/core/fields.h"

namespace kvant::core {

// How a window slides along one axis.
struct WindowAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;

  std::int64_t span() const { return (size - 1) * dilation + 1; }
  // The input place that tap `tap` of output `place` reads; it may lie in the padding.
  std::int64_t source(std::int64_t place, std::int64_t tap) const {
    return place * stride + tap * dilation - pad_before;
  }
  bool contains(std::int64_t source) const { return source >= 0 && source < input; }
};

// Depth, height and width. A window over fewer axes has trivial ones in front.
struct WindowGeometry {
  std::array<WindowAxis, 3> axes;

  std::int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  std::int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  std::int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  std::array<std::int64_t, 3> place_of(std::int64_t output_pixel) const;
  // The input pixel that a tap of an output pixel reads, or -1 in the padding.
  std::int64_t source(std::int64_t output_pixel, std::int64_t tap) const;
};

// A window over the one to three spatial axes of a channels-last tensor [batch, ..., channels].
struct Window {
  // `same` pads so that the output is the input over the stride, rounded up. The odd pixel goes
  // after the data, or before it with `same_lower`. Resolving turns both into `given`, unless
  // an unknown size decides the pads.
  enum class Padding : std::uint8_t { given, same, same_lower };

  Ints size;         // convolutions take it from their weights
  Ints strides;      // empty: ones
  Ints dilations;    // empty: ones
  Ints pads_before;  // empty: zeros
  Ints pads_after;
  Padding padding = Padding::given;

  void fields(Fields& fields);
  // Fills in what is empty and checks the lists. Pads may be negative only if `crops`.
  void complete(const Shape& input, bool crops = false);
  // Completes the window and resolves its padding. Returns the output's shape, with the input's
  // channels. With `round_up`, a last window may hang over the padding.
  Shape resolve(const Shape& input, bool round_up = false);
  WindowGeometry geometry(const Shape& input, const Shape& output) const;
};

}  // namespace kvant::core
