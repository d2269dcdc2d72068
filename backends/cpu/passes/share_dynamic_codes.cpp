#include <map>

#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/passes/passes.h"
#include "graph/use_def.h"

namespace kvant::core::cpu {
namespace {

std::optional<DynamicCodes> codes_made_by(const Graph& graph, const Node& node) {
  if (!is_on_host(node) || node.inputs.size() < 2 || node.inputs[0] == no_value ||
      graph[node.inputs[0]].dtype != DType::float32)
    return std::nullopt;
  const auto work = weighted_gemm(node.layer, graph.operands(node));
  if (!work || !work->product.is_dynamic()) return std::nullopt;
  return work->dynamic_codes();
}

}  // namespace

void share_dynamic_codes(Graph& graph) {
  struct Sharing {
    DynamicCodes form;
    std::vector<std::size_t> nodes;
  };
  std::map<ValueId, Sharing> by_input;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const auto form = codes_made_by(graph, graph.nodes[index]);
    if (!form) continue;
    Sharing& sharing =
        by_input.try_emplace(graph.nodes[index].inputs[0], Sharing{*form}).first->second;
    if (sharing.form == *form) sharing.nodes.push_back(index);
  }
  const std::size_t values = graph.values.size();
  for (const auto& [input, sharing] : by_input) {
    if (sharing.nodes.size() < 2) continue;
    const ValueId codes = graph.add_layer_near(graph.nodes[sharing.nodes[0]], sharing.form, {input},
                                               DType::uint8, {});
    graph.set_shape(codes, {sharing.form.bytes()});
    for (const std::size_t index : sharing.nodes) {
      Node& node = graph.nodes[index];
      const auto* before = node.layer.as<Fused>();
      Fused fused = before != nullptr ? *before : Fused{node.layer, graph.operands(node)};
      fused.takes_codes = true;
      node.layer = fused;
      node.inputs[0] = codes;
    }
  }
  if (graph.values.size() != values) eliminate_dead_code(graph);
}

}  // namespace kvant::core::cpu
