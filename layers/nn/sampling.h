#pragma once

#include "layers/core/layer.h"

// Layers that read a channels-last picture at places which are data.
namespace kvant::core {

// Such a layer's work on floats. Each output pixel stands alone, so threads may share them.
struct PixelSampler {
  std::int64_t pixels = 0;
  std::function<void(const Buffers&)> check;  // throws for bad data; may be empty
  std::function<void(const Buffers&, std::int64_t first, std::int64_t count)> run;
};

// Inputs: x [batch, 1 to 3 spatial axes, channels]; a grid [batch, any axes, spatial axes] of
// places, each with the last spatial axis first. The output is [batch, those axes, channels].
// A pixel is the sum of its taps in the order that they are stored. A NaN place lies far outside.
struct GridSample {
  static constexpr std::string_view name = "grid_sample";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;
  enum class Mode : std::uint8_t { linear, nearest, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };
  // Places -1 and 1 are the picture's outer edges, or the centres of its corner pixels; or places
  // count pixels from the first one's centre.
  enum class Units : std::uint8_t { edges, corners, pixels };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  Units units = Units::edges;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  PixelSampler sampler(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const;
  static Traits traits() { return {.magnifies_errors_of_input_1 = true}; }
};

// Inputs: x [batch, height, width, channels]; boxes [count, 4] as [left, top, right, bottom]; and
// for each box its item of the batch, a plain integer. The output is [count, rows, columns,
// channels]: each box is cut into bins, and each bin pools a lattice of bilinear samples.
struct RoiAlign {
  static constexpr std::string_view name = "roi_align";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;
  static constexpr std::int64_t most_samples = 256;

  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t samples = 0;  // along each axis of a bin; 0 for about one to a pixel
  float scale = 1;           // from the boxes' units to pixels
  bool half_pixel = true;    // if not, boxes are not shifted, and are at least a pixel wide
  // As in ONNX: the largest of the samples' weighted taps, instead of the samples' mean.
  bool takes_max = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  PixelSampler sampler(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const;
  static Traits traits() { return {.magnifies_errors_of_input_1 = true}; }
};

}  // namespace kvant::core
