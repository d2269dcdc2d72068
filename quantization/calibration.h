#pragma once

#include <optional>

#include "quantization/options.h"
#include "tensor/real_range.h"

namespace kvant::core {

// By value. None for one that was not measured, or that left the finite numbers.
using ValueRanges = std::vector<std::optional<RealRange>>;

struct Calibration {
  ValueRanges ranges;
  std::map<ValueId, std::vector<double>> channel_means;  // along the last axis
};

// Streams the samples through `graph`. Finds the ranges of `ranged` by the options' method, and the
// means of `averaged`.
Calibration calibrate(const Graph& graph, const ValueIds& ranged, const ValueIds& averaged,
                      const Samples& samples, const QuantizeOptions& options);

}  // namespace kvant::core
