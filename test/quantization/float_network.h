#pragma once

#include "runtime/model.h"
#include "test/support/random.h"

namespace kvant::core::testing {

// Builds float graphs whose layers and outputs share their names.
struct FloatNetwork {
  Graph graph;
  Random random{1};

  ValueId weights(const Shape& shape, float size = 0.3F) {
    return graph.add_constant(random.tensor(DType::float32, shape, size));
  }
  ValueId add(const std::string& name, const Layer& layer, const ValueIds& inputs) {
    const ValueId id = graph.add_value(DType::float32, {}, name);
    graph.add_node(layer, inputs, {id}, name);
    return id;
  }
  Model giving(ValueId output) {
    graph.add_output("y", output);
    return Model(graph);
  }
};

}  // namespace kvant::core::testing
