#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/passes/passes.h"
#include "graph/use_def.h"
#include "layers/math/unary.h"

namespace kvant::core::cpu {
namespace {

// So that a long sum of many layers is not walked once for each of them.
constexpr std::size_t most_followups = 16;

// What `reader` does to `value`, if that can be done in place. `input` is still its own.
std::optional<Followup> as_followup(const Graph& graph, const Node& reader, ValueId value) {
  if (!is_on_host(reader) || reader.outputs.size() != 1 ||
      !is_8_bit(graph[reader.outputs[0]].dtype))
    return std::nullopt;
  if (reader.layer.as<Lookup>() != nullptr)
    return Followup{.input = 1, .line = fit_bent_line(graph.signature(reader))};
  const auto* binary = reader.layer.as<Binary>();
  if (binary == nullptr || graph[reader.inputs[0]].shape != graph[reader.inputs[1]].shape)
    return std::nullopt;
  auto arithmetic = byte_arithmetic_of(*binary, graph.signature(reader));
  if (!arithmetic) return std::nullopt;
  if (reader.inputs[0] == value) return Followup{1, arithmetic};
  std::swap(arithmetic->a, arithmetic->b);
  if (!arithmetic->multiplies) std::swap(arithmetic->a_multiplier, arithmetic->b_multiplier);
  return Followup{0, arithmetic};
}

void fuse_into(Graph& graph, const Topology& topology, Node& product) {
  std::vector<Followup> followups;
  std::vector<Node*> chain = {&product};
  ValueIds inputs = product.inputs;
  while (Node* reader = topology.only_reader(chain.back()->outputs[0])) {
    auto followup = as_followup(graph, *reader, chain.back()->outputs[0]);
    if (!followup || reader->guards != product.guards || followups.size() == most_followups) break;
    inputs.push_back(reader->inputs[followup->input]);
    followup->input = inputs.size() - 1;
    followups.push_back(*followup);
    chain.push_back(reader);
  }
  if (followups.empty()) return;
  const Signature signature = graph.signature(product);
  const auto work = weighted_product(product.layer, signature);
  if (!work || !work->product.is_exact()) return;

  Node fused{Fused{product.layer, signature, followups},
             inputs,
             chain.back()->outputs,
             product.name,
             product.guards,
             product.backend};
  for (Node* node : chain) node->outputs.clear();
  *chain.back() = std::move(fused);
}

}  // namespace

void fuse_followups(Graph& graph) {
  const Topology topology(graph);
  // From the end, so that a sum goes to the later of the layers that feed it.
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    Node* node = &graph.nodes[index];
    if (node->outputs.size() == 1 && is_on_host(*node) && node->layer.role() == Role::computes &&
        graph[node->outputs[0]].is_byte_codes()) {
      fuse_into(graph, topology, *node);
    }
  }
  tidy(graph);
}

}  // namespace kvant::core::cpu
