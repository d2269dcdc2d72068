#pragma once

#include "graph/graph.h"

namespace kvant::core {

// Turns element-wise layers that depend on one 8-bit value, and on scalar constants, into a single
// `Lookup` from that value. The table is their reference computation on all 256 codes, so no byte
// changes. Only nodes that `may_rewrite` take part; rewritten ones are left with no backend.
void compose_tables(Graph& graph, bool (*may_rewrite)(const Node&));

}  // namespace kvant::core
