#include "graph/capacities.h"

#include <algorithm>

#include "graph/shape_inference.h"

namespace kvant::core {

std::vector<std::optional<Shape>> output_capacities(const Graph& graph) {
  std::vector<std::optional<Shape>> capacities(graph.outputs.size());
  const auto is_deferred = [&](const Port& port) { return !graph[port.value].has_shape; };
  const auto counts = [](const Node& node) { return node.layer.traits().counted_axis.has_value(); };
  if (std::ranges::none_of(graph.outputs, is_deferred) ||
      std::none_of(graph.nodes.begin(), graph.nodes.end(), counts))
    return capacities;
  Graph full = graph;
  try {
    infer_shapes(full, {.assumes_full = true});
    // NOLINTNEXTLINE(bugprone-empty-catch): the shapes before that layer still hold.
  } catch (const Error&) {
  }
  for (std::size_t i = 0; i < capacities.size(); ++i) {
    const Value& value = full[full.outputs[i].value];
    if (is_deferred(graph.outputs[i]) && value.has_shape &&
        value.count() <= std::int64_t{largest_capacity_bytes} * 8 / bits_of(value.dtype))
      capacities[i] = value.shape;
  }
  return capacities;
}

}  // namespace kvant::core
