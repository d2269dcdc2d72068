#pragma once

#include "quantization/options.h"

namespace kvant::core {

// Ends the name of a value whose channels were scaled, and so no longer mean what they did.
inline constexpr std::string_view scaled_suffix = ":scaled";

// Evens out the channels of each activation that goes from a product or a normalization only into
// products, by moving a factor from the weights on one side to those on the other. The factors are
// powers of two, so the outputs in float stay as they are. Returns whether the graph changed.
bool equalize(Graph& graph, const Samples& samples, const QuantizeOptions& options);

}  // namespace kvant::core
