#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Stated in docs/models.md.
inline constexpr std::size_t largest_capacity_bytes = std::size_t{64} << 20;

// By output, for those whose size depends on how many boxes or elements were found: the shape that
// it has if all are. Nothing for other outputs, nor for one that would be too large to keep room
// for.
std::vector<std::optional<Shape>> output_capacities(const Graph& graph);

}  // namespace kvant::core
