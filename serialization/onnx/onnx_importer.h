#pragma once

#include "serialization/formats.h"

namespace kvant::core {

bool looks_like_onnx(const Bytes& file);

// All that is unsupported is refused in one message. The graph shares `file`.
Graph import_onnx(const Bytes& file, const LoadOptions& options);

struct OnnxOperator {
  std::string_view name;
  std::string_view types;  // of its first input
  std::int64_t oldest_opset = 1;
};
// Every operator that is supported, by name, for the documentation.
std::vector<OnnxOperator> onnx_operators();

}  // namespace kvant::core
