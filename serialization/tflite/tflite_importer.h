#pragma once

#include "graph/graph.h"

namespace kvant::core {

bool looks_like_tflite(const Bytes& file);

// Translates the model's first subgraph. Its weights share the bytes of `file`.
Graph import_tflite(const Bytes& file);

struct TfliteOperator {
  std::string_view name;
  std::string_view types;  // of the data that it takes
};

// What `import_tflite` supports, by name.
std::vector<TfliteOperator> tflite_operators();

}  // namespace kvant::core
