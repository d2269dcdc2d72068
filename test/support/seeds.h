#pragma once

#include <string_view>

#include "graph/graph.h"

// Where KVANT_TEST_SEEDS names a folder, the small files that tests make are kept there for the
// fuzzers, in the form that test/fuzz/readers.cpp takes.
namespace kvant::core::testing {

void keep_seed(std::string_view reader, std::string_view content);
// As a .kvant file.
void keep_seed(const Graph& graph);

}  // namespace kvant::core::testing
