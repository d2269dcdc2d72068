#pragma once

#include "serialization/onnx/messages.h"

namespace kvant::core::onnx {

// The graph's nodes, each after those that it or its branches read from, and otherwise in the
// file's order. Fails, naming a node, on a cycle.
std::vector<const NodeMessage*> running_order(const GraphMessage& graph);

// "node 'name' (Operator)", for messages.
std::string to_text(const NodeMessage& node);

}  // namespace kvant::core::onnx
