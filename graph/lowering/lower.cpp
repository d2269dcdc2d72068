#include "graph/lowering/lower.h"

#include "graph/lowering/unroll_recurrent.h"
#include "graph/settle.h"

namespace kvant::core {

void lower(Graph& graph) {
  settle(graph);
  if (unroll_recurrent(graph)) settle(graph);
}

}  // namespace kvant::core
