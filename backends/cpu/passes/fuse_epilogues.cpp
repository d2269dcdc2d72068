#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/passes/passes.h"
#include "graph/use_def.h"
#include "layers/math/unary.h"

namespace kvant::core::cpu {
namespace {

// So that a long sum of many layers is not walked once for each of them.
constexpr std::size_t most_epilogue_steps = 16;

// What `reader` does to `value`, if that can be done in place. `input` is still its own.
std::optional<EpilogueStep> as_epilogue_step(const Graph& graph, const Node& reader,
                                             ValueId value) {
  if (!is_on_host(reader) || reader.outputs.size() != 1 ||
      !is_8_bit(graph[reader.outputs[0]].dtype))
    return std::nullopt;
  if (reader.layer.as<Lookup>() != nullptr)
    return EpilogueStep{.input = 1, .line = fit_piecewise_linear(graph.operands(reader))};
  const auto* binary = reader.layer.as<Binary>();
  if (binary == nullptr || graph[reader.inputs[0]].shape != graph[reader.inputs[1]].shape)
    return std::nullopt;
  auto arithmetic = byte_arithmetic_of(*binary, graph.operands(reader));
  if (!arithmetic) return std::nullopt;
  if (reader.inputs[0] == value) return EpilogueStep{1, arithmetic};
  std::swap(arithmetic->a, arithmetic->b);
  if (!arithmetic->multiplies) std::swap(arithmetic->a_multiplier, arithmetic->b_multiplier);
  return EpilogueStep{0, arithmetic};
}

void fuse_into(Graph& graph, const UseDef& use_def, Node& product) {
  std::vector<EpilogueStep> epilogue;
  std::vector<Node*> chain = {&product};
  ValueIds inputs = product.inputs;
  while (Node* reader = use_def.only_reader(chain.back()->outputs[0])) {
    auto epilogue_step = as_epilogue_step(graph, *reader, chain.back()->outputs[0]);
    if (!epilogue_step || reader->guards != product.guards ||
        epilogue.size() == most_epilogue_steps)
      break;
    inputs.push_back(reader->inputs[epilogue_step->input]);
    epilogue_step->input = inputs.size() - 1;
    epilogue.push_back(*epilogue_step);
    chain.push_back(reader);
  }
  if (epilogue.empty()) return;
  const Operands operands = graph.operands(product);
  const auto work = weighted_gemm(product.layer, operands);
  if (!work || !work->product.is_exact()) return;

  Node fused{Fused{product.layer, operands, epilogue},
             inputs,
             chain.back()->outputs,
             product.name,
             product.guards,
             product.backend};
  for (Node* node : chain) node->outputs.clear();
  *chain.back() = std::move(fused);
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  const UseDef use_def(graph);
  // From the end, so that a sum goes to the later of the layers that feed it.
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    Node* node = &graph.nodes[index];
    if (node->outputs.size() == 1 && is_on_host(*node) && node->layer.role() == Role::computes &&
        graph[node->outputs[0]].is_byte_codes()) {
      fuse_into(graph, use_def, *node);
    }
  }
  eliminate_dead_code(graph);
}

}  // namespace kvant::core::cpu
