#include <set>

#include "backends/cpu/gemm/integer_problem.h"
#include "backends/cpu/gemm/row_panels.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/passes/passes.h"

namespace kvant::core::cpu {

std::int64_t packed_weight_bytes(const Graph& graph, const MicroKernels& kernels) {
  std::set<const void*> seen;
  std::int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    if (node.inputs.size() < 2 || !is_on_host(node)) continue;
    const Operands operands = graph.operands(node);
    if (const auto input = row_panels_input(node.layer, operands)) {
      const Operand& weights = operands.input(*input);
      if (seen.insert(weights.require_constant("its weights").bytes().address()).second)
        bytes += RowPanels::bytes_for(weights, kernels);
    }
    const auto work = weighted_gemm(node.layer, operands);
    if (work && work->product.is_exact() &&
        seen.insert(work->filters.source.bytes().address()).second)
      bytes += packed_bytes(kernels, work->shape, work->filters);
  }
  return bytes;
}

}  // namespace kvant::core::cpu
