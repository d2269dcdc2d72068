#pragma once

#include "graph/entry_graph.h"

// A whole model in a .kvant file.
namespace kvant::core {

// The graphs share `bytes`. They are well formed; `infer_shapes` then checks their layers, as for
// any import.
EntryGraphs import_kvant(const Bytes& bytes);

// For graphs that no backend has optimized. These return the file's size.
std::int64_t save_model(const std::string& path, const EntryGraphs& entries);
std::int64_t save_model(const std::string& path, const Graph& graph);

}  // namespace kvant::core
