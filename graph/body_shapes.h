#pragma once

#include "graph/shape_inference.h"

// Shapes flow into the bodies of a `Loop` or an `If`, and out again.
namespace kvant::core {

// Moves the constants among its inputs into its bodies. `codes_behind` gives the constant that a
// value is dequantized from, or `no_value`.
void capture_constants(const Graph& graph, Node& node,
                       const std::function<ValueId(ValueId)>& codes_behind);

// Prepares the bodies for what is known of the node's inputs, and gives its outputs what follows
// from that. Unknown sizes come out as `unknown_size`.
void fit_bodies(Graph& graph, Node& node, const Inference& inference);

}  // namespace kvant::core
