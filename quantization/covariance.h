#pragma once

#include "quantization/options.h"
#include "quantization/rounding.h"

namespace kvant::core {

// Whether it is a matmul of float32 rows by a constant matrix.
bool multiplies_rows_by_weights(const Graph& graph, const Node& node);

// Calls `use` for each of these matmuls, in running order, with the feedback that its inputs on the
// samples give. It goes a few layers at a time, to bound its memory. `use` may quantize the node,
// and the later layers are then fitted to what they will really get.
void for_each_feedback(const Graph& graph, const std::vector<std::size_t>& nodes,
                       const Samples& samples, const QuantizeOptions& options,
                       const std::function<void(std::size_t node, const Feedback&)>& use);

}  // namespace kvant::core
