#include "graph/lowering/lower.h"

#include "graph/lowering/passes.h"
#include "graph/lowering/rewriting.h"
#include "graph/partial_shapes.h"
#include "graph/shape_inference.h"
#include "graph/subgraph.h"
#include "layers/control/if.h"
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
    move_measures,
    simplify,
    simplify_nan_guards,
    recognize_activations,
    recognize_normalization,
    recognize_phases,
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

void lower_partly(Graph& graph);

constexpr Inference while_lowering{
    .folding = Folding::keep_codes, .is_partial = true, .prepare_body = lower_partly};
constexpr Inference after_a_pass{.folding = Folding::keep_codes,
                                 .is_partial = true,
                                 .only_added = true,
                                 .prepare_body = lower_partly};
constexpr Inference after_lowering{.is_partial = true, .prepare_body = lower_partly};

bool run_lowering_passes(Graph& graph, std::span<const LoweringPass> passes) {
  bool changed = false;
  for (const LoweringPass pass : passes) {
    if (!pass(graph)) continue;
    infer_shapes(graph, after_a_pass);
    changed = true;
  }
  return changed;
}

// Folds the constants that no layer could take as codes.
bool fold_remaining_codes(Graph& graph) {
  const bool remain = any_node(graph, [&](const Node& node) {
    return !node.inputs.empty() && node.bodies.empty() &&
           std::all_of(node.inputs.begin(), node.inputs.end(),
                       [&](ValueId id) { return id == no_value || graph[id].constant; });
  });
  const std::size_t before = graph.nodes.size();
  if (remain) infer_shapes(graph, after_lowering);
  return graph.nodes.size() < before;  // what is too costly to fold stays
}

bool run_lowering_round(Graph& graph) {
  constexpr LoweringPass first_passes[] = {cut_concatenations};
  bool changed = run_lowering_passes(graph, first_passes);
  changed = run_lowering_passes(graph, shapeless_passes) || changed;
  if (run_lowering_passes(graph, pattern_passes) || changed) return true;
  constexpr LoweringPass last_passes[] = {view_idle_transposes};
  return fold_remaining_codes(graph) || run_lowering_passes(graph, last_passes);
}

void lower_partly(Graph& graph) {
  if (contains<If>(graph)) {
    eliminate_dead_code(graph);
    sink_into_branches(graph);
  }
  // Before shape inference, which would copy shared weights and finds no constant behind a
  // dequantize.
  if (contains<QuantizeLinear, DequantizeLinear, Transpose>(graph)) {
    eliminate_dead_code(graph);
    for (const LoweringPass pass : shapeless_passes) {
      if (pass(graph)) eliminate_dead_code(graph);
    }
  }
  infer_shapes(graph, while_lowering);
  // Until nothing changes, so that a saved graph lowers to itself and keeps its bits.
  int rounds = 0;
  while (rounds < max_lowering_rounds && run_lowering_round(graph)) ++rounds;
  // This also checks every node that a pass has rewritten.
  if (rounds > 0) infer_shapes(graph, after_lowering);
}

// A file may declare no sizes for an output, or only those of one run.
void declare_partial_outputs(Graph& graph) {
  const bool has_dynamic_inputs = std::ranges::any_of(graph.inputs, &Port::is_dynamic);
  for (Port& port : graph.outputs) {
    const Value& value = graph[port.value];
    const bool has_its_rank = std::ssize(port.dims) == value.shape.rank();
    if (!value.has_partial_shape || (has_dynamic_inputs && has_its_rank)) continue;
    if (!has_its_rank) port.dim_names.clear();
    port.dims = value.shape.dims();
    std::replace_if(port.dims.begin(), port.dims.end(), std::not_fn(is_known), dynamic_size);
  }
}

}  // namespace

void lower(Graph& graph) {
  check_bodies(graph);
  for (const Port& port : graph.inputs) {
    Value& input = graph[port.value];
    if (input.has_shape) continue;
    Ints dims = port.dims;
    std::replace(dims.begin(), dims.end(), dynamic_size, unknown_size);
    within([&] { input.shape = Shape::partial(dims); }, "input ", Quoted{port.name});
    input.has_partial_shape = true;
  }
  lower_partly(graph);
  if (!graph.was_saved) choose_winograd(graph);
  declare_partial_outputs(graph);
  forget_partial_shapes(graph);
}

void specialize(Graph& graph) {
  infer_shapes(graph, {.prepare_body = specialize});
  if (widen_centred_matmuls(graph)) infer_shapes(graph, {.only_added = true});
  view_idle_transposes(graph);
  if (drop_idle_layers(graph)) eliminate_dead_code(graph);
}

}  // namespace kvant::core
