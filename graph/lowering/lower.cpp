#include "graph/lowering/lower.h"

#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "graph/shape_inference.h"
#include "graph/subgraph.h"
#include "layers/control/filled.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/transpose.h"

namespace kvant::core {
namespace {

using LoweringPass = bool (*)(Graph&);

constexpr LoweringPass shapeless_passes[] = {
    bind_quantization,
    fold_weight_copies,
    cancel_reinterprets,
    sink_dequantization,
};

// clang-format off
constexpr LoweringPass pattern_passes[] = {
    simplify,
    simplify_nan_guards,
    recognize_activations,
    recognize_normalization,
    recognize_rotary_embedding,
    distribute_functions,
    sink_transposes,
    fuse_dynamic_quantization,
    widen_centred_matmuls,
    fold_scaling,
    fold_softmax_scale,
    recognize_attention,
    fuse_clamps,
    fold_batch_shuffles,
    fold_padding,
    hoist_quantization,
};
// clang-format on

// Models need a few. The limit keeps the work linear whatever a file holds.
constexpr int max_lowering_rounds = 32;

bool run_lowering_passes(Graph& graph, std::span<const LoweringPass> passes) {
  bool changed = false;
  for (const LoweringPass pass : passes) {
    if (!pass(graph)) continue;
    infer_added_shapes(graph);
    changed = true;
  }
  return changed;
}

// Folds the constants that no layer could take as codes.
bool fold_remaining_codes(Graph& graph) {
  const bool remain = any_node(graph, [&](const Node& node) {
    return !node.inputs.empty() &&
           std::all_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId id) { return id == no_value || graph[id].constant; });
  });
  const std::size_t before = graph.nodes.size();
  if (remain) infer_shapes(graph);
  return graph.nodes.size() < before;  // what is too costly to fold stays
}

bool run_lowering_round(Graph& graph) {
  constexpr LoweringPass first_passes[] = {plan_capacities, cut_concatenations};
  bool changed = run_lowering_passes(graph, first_passes);
  changed = run_lowering_passes(graph, shapeless_passes) || changed;
  if (run_lowering_passes(graph, pattern_passes) || changed) return true;
  constexpr LoweringPass last_passes[] = {view_idle_transposes};
  return fold_remaining_codes(graph) || run_lowering_passes(graph, last_passes);
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting.
void lower_bodies(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    within(
        [&] {
          check_body(graph, node);
          if (!node.body) return;
          Graph body = *node.body;
          lower_bodies(body);
          defer_capacities(body);
          lower(body);
          node.body = std::make_shared<const Graph>(std::move(body));
        },
        node);
  }
}

void lower(Graph& graph) {
  // Before shape inference, which would copy shared weights and finds no constant behind a
  // dequantize.
  if (contains<QuantizeLinear, DequantizeLinear, Transpose>(graph)) {
    eliminate_dead_code(graph);
    for (const LoweringPass pass : shapeless_passes) {
      if (pass(graph)) eliminate_dead_code(graph);
    }
  }
  infer_shapes(graph, Folding::keep_codes);
  // Until nothing changes, so that a saved graph lowers to itself and keeps its bits.
  int rounds = 0;
  while (rounds < max_lowering_rounds && run_lowering_round(graph)) ++rounds;
  if (rounds == 0) return;
  infer_shapes(graph);  // which also checks every node that a pass has rewritten
  if (rounds < max_lowering_rounds) return;
  if (contains<Filled>(graph)) fail(Fault::limit, "too many of its sizes depend on one another");
}

}  // namespace kvant::core
