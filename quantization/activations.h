#pragma once

#include "quantization/calibration.h"

namespace kvant::core {

// Gives codes to the float values that lead into the `chosen` nodes' convolutions and matmuls, and
// converts wherever codes and floats meet. What follows the last product stays float.
void quantize_activations(Graph& graph, const std::vector<bool>& chosen, ValueRanges ranges,
                          DType dtype, const QuantizeOptions& options);

}  // namespace kvant::core
