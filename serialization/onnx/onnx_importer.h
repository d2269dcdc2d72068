#pragma once

#include "graph/graph.h"

namespace kvant::core {

bool looks_like_onnx(const Bytes& file);

// External data is read from inside `folder`, which is empty for a model in memory. All that is
// unsupported is refused in one message. The graph shares `file`.
Graph import_onnx(const Bytes& file, const std::string& folder);

}  // namespace kvant::core
