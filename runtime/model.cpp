#include "runtime/model.h"

#include <algorithm>

#include "base/float_mode.h"
#include "graph/lowering/lower.h"
#include "graph/subgraph.h"

namespace kvant::core {

Model::Model(Graph graph, std::string origin)
    : graph_(std::move(graph)), origin_(std::move(origin)) {
  const StandardFloatMode float_mode;
  within(
      [&] {
        require(!graph_.outputs.empty(), "it has no outputs");
        lower_bodies(graph_);
        lower(graph_);
        charge_ = charge_budget(layer_count(graph_) * layer_bytes_in_model);
      },
      origin_.empty() ? "the model" : printable(origin_));
  for (Port& port : graph_.outputs) {
    if (!graph_[port.value].has_shape) continue;
    port.dims = graph_[port.value].shape.dims();
    if (port.filled_rows != no_value && !port.dims.empty()) port.dims[0] = dynamic_size;
  }
}

bool Model::has_dynamic_inputs() const {
  return std::any_of(graph_.inputs.begin(), graph_.inputs.end(),
                     [](const Port& port) { return port.is_dynamic(); });
}

}  // namespace kvant::core
