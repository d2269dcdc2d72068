#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Lets a matmul of floats by weights in blocks take 8-bit activations, if a `BlockMatMul` can
// compute it. That changes its rounding, so it is for whoever knows that the model allows it.
void use_8_bit_activations(Graph& graph, Node& node);

}  // namespace kvant::core
