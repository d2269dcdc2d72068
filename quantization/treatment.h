#pragma once

#include "graph/graph.h"

namespace kvant::core {

// How a layer of a float model takes to quantized activations.
enum class Treatment : std::uint8_t {
  ignores,       // reads only a shape
  needs_floats,  // kept by name, in a branch, or too sensitive for codes
  multiplies,    // a convolution or matmul, which is fast only on codes
  adapts,        // takes and gives either
  selects,       // the same, and its values are those of input 0, whose encoding suits them
  copies,        // its outputs have input 0's encoding
  joins,         // its inputs have the output's encoding
};

// `varies` is by value, from `find_varying_values`.
Treatment treatment_of(const Graph& graph, const Node& node, const std::vector<bool>& varies);

}  // namespace kvant::core
