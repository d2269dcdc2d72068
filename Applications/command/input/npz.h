#pragma once

#include "graph/graph.h"

// NumPy's zip archive of named arrays.
namespace kvant::core::command {

bool looks_like_npz(const Bytes& file);

// The array for input `index` of `graph`: the one with its name or an alias, or else `arr_N`, as
// NumPy calls those that were saved without names. A model's only input takes a file's only array.
Tensor load_npz_input(const std::string& path, const Graph& graph, std::size_t index);

}  // namespace kvant::core::command
