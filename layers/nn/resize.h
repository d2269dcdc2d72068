#pragma once

#include "layers/core/float_kernel.h"
#include "layers/core/layer.h"

namespace kvant::core {

// What one output place reads along one axis: `interpolate(x[low], x[high], share)`.
struct ResizeSample {
  std::int32_t low = 0;
  std::int32_t high = 0;
  float share = 0;
};

// A place in the input, along one axis. It may lie outside.
struct SourcePlace {
  std::int64_t whole = 0;
  double fraction = 0;  // from 0 up to 1
};

// Resizes `axes` (by default all) to `sizes` (or optional input 1), or by `scales` (or optional
// input 2). Linear resizing interpolates one axis at a time, the last first. Between narrow codes
// it interpolates the centred codes, and scales the result by `code_multiplier`.
struct Resize {
  static constexpr std::string_view name = "resize";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;
  enum class Mode : std::uint8_t { nearest, linear };
  // ONNX's coordinate transformations.
  enum class Grid : std::uint8_t {
    asymmetric,
    align_corners,
    half_pixel,
    pytorch_half_pixel,
    half_pixel_symmetric,
    half_pixel_for_nearest,
  };
  enum class Nearest : std::uint8_t { floor, ceil, round_half_down, round_half_up };

  Mode mode = Mode::nearest;
  Grid grid = Grid::asymmetric;
  Nearest nearest = Nearest::floor;
  Ints axes;                  // once resolved: empty
  Ints sizes;                 // once resolved: the output's shape
  std::vector<float> scales;  // once resolved: one for each axis, or none if the sizes decide
  // As in ONNX: source places that follow from sizes are exact fractions, and a tie survives the
  // rounding of a scale. TFLite computes them in plain float32.
  bool exact_places = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order);

  void grid_field(Fields& fields);
  void nearest_field(Fields& fields);
  void size_fields(Fields& fields);

  // Where an output place along `axis` lies in the input.
  SourcePlace source_place(const Shape& input, int axis, std::int64_t place) const;
  // Whether a place this far past an input place is nearest to the next.
  bool takes_next(double fraction) const;
  // One for each output place along `axis`. Nearest samples have `low == high`.
  std::vector<ResizeSample> samples(const Shape& input, int axis) const;
  // Whether anything changes along `axis`.
  bool touches(const Shape& input, int axis) const;
  static float code_multiplier(const TensorType& input, const TensorType& output) {
    return scale_ratio(input.quant.scale(), output.quant.scale());
  }
  Traits traits() const;
};

}  // namespace kvant::core
