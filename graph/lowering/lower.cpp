#include "graph/lowering/lower.h"

#include "graph/settle.h"

namespace kvant::core {

void lower(Graph& graph) { settle(graph); }

}  // namespace kvant::core
