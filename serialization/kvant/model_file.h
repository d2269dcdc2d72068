#pragma once

#include "graph/graph.h"

// A whole model in a .kvant file.
namespace kvant::core {

// The name of the graph that a model file runs.
inline constexpr const char* main_graph_name = "main";

// The graph shares `bytes`. It is well formed; `infer_shapes` then checks its layers, as for any
// import.
Graph import_kvant(const Bytes& bytes);

// For a graph that no backend has optimized. Returns the file's size.
std::int64_t save_model(const std::string& path, const Graph& graph);

}  // namespace kvant::core
