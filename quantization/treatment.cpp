#include "quantization/treatment.h"

#include <algorithm>

#include "graph/lowering/rewriting.h"

namespace kvant::core {

Treatment treatment_of(const Graph& graph, const Node& node, const std::vector<bool>& varies) {
  const Role role = node.layer.role();
  if (role == Role::measures) return Treatment::ignores;
  const bool gives_floats = std::all_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) {
    return is_float(graph[id].dtype) && !is_rare(graph[id].dtype);
  });
  const bool has_operand = !node.inputs.empty() && node.inputs[0] != no_value;
  const Traits traits = node.layer.traits();
  const bool is_sensitive =
      traits.magnifies_errors ||
      (traits.magnifies_errors_of_input_1 && (node.inputs.size() < 2 || varies[node.inputs[1]]));
  if (role == Role::opaque || !gives_floats || !has_operand || is_sensitive) {
    return Treatment::needs_floats;
  }
  if (role == Role::copies_first || role == Role::view) return Treatment::copies;
  if (role == Role::copies_all) return Treatment::joins;
  if (gemm_options(node) != nullptr) return Treatment::multiplies;
  return traits.keeps_range ? Treatment::selects : Treatment::adapts;
}

}  // namespace kvant::core
