#pragma once

#include <optional>

#include "quantization/options.h"
#include "tensor/real_range.h"

namespace kvant::core {

// Masks use the largest floats as infinities.
inline constexpr float largest_calibrated = 0x1p100F;

// By value. None for one that was not measured, or that held NaN or went beyond that size.
using ValueRanges = std::vector<std::optional<RealRange>>;

struct Calibration {
  ValueRanges int8_ranges;
  ValueRanges int16_ranges;
  ValueRanges unheld_ranges;        // all that was seen in the samples that are not held out
  std::map<ValueId, Shape> shapes;  // in the last sample
  std::map<ValueId, std::vector<double>> channel_means;  // along the last axis
};

// Streams the samples through `graph`. Finds the ranges of `ranged` by the options' method, and the
// means of `averaged`.
Calibration calibrate(const Graph& graph, const ValueIds& ranged, const ValueIds& averaged,
                      const Samples& samples, const QuantizeOptions& options);

}  // namespace kvant::core
