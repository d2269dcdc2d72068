#pragma once

#include "layers/nn/resize.h"

namespace kvant::core {

// Resizing that weighs more than two neighbours along an axis: cubic, or antialiased; and resizing
// of a region. It works in floats, one axis at a time: those that shrink and then the others, each
// from the first on.
struct FilteredResize {
  static constexpr std::string_view name = "filtered_resize";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  Resize geometry;  // its operands, `grid`, `axes`, `sizes`, `scales` and `exact_places`
  bool cubic = true;
  float coefficient = -0.75F;  // the cubic's slope at distance 1
  bool antialias = false;      // widens the filter by as much as an axis shrinks
  bool skips_outside = false;  // places beyond the edge have no weight, instead of repeating it
  // If not empty (or with optional input 3): for each of `axes` where the first output place lies,
  // and then for each the last, as shares of the way between the input's. `grid` is then unused.
  std::vector<float> region;
  float outside_value = 0;  // for places of the region that lie beyond the input
  bool picks = false;       // takes one neighbour, by the geometry's `nearest`

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  bool permute(const Ints& order) { return region.empty() && geometry.permute(order); }
};

}  // namespace kvant::core
