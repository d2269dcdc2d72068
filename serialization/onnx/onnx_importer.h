#pragma once

#include "graph/graph.h"

namespace kvant::core {

bool looks_like_onnx(const Bytes& file);

// External data is read from inside `folder`, which is empty for a model in memory. All that is
// unsupported is refused in one message. The graph shares `file`.
Graph import_onnx(const Bytes& file, const std::string& folder);

struct OnnxOperator {
  std::string_view name;
  std::string_view types;  // of its first input
  std::int64_t oldest_opset = 1;
};
// Every operator that is supported, by name, for the documentation.
std::vector<OnnxOperator> onnx_operators();

}  // namespace kvant::core
