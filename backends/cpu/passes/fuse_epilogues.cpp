#include <algorithm>

#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/passes/passes.h"
#include "graph/use_def.h"
#include "layers/math/unary.h"

namespace kvant::core::cpu {
namespace {

// So that a long sum of many layers is not walked once for each of them.
constexpr std::size_t most_epilogue_steps = 16;

std::optional<EpilogueStep> step_on_bytes(const Layer& layer, const Operands& operands,
                                          std::size_t other) {
  if (layer.as<Lookup>() != nullptr)
    return EpilogueStep{EpilogueStep::Table{fit_piecewise_linear(operands)}, 1};
  const auto* binary = layer.as<Binary>();
  auto arithmetic = binary != nullptr ? byte_arithmetic_of(*binary, operands) : std::nullopt;
  if (!arithmetic) return std::nullopt;
  if (other == 0) {
    std::swap(arithmetic->a, arithmetic->b);
    if (!arithmetic->multiplies) std::swap(arithmetic->a_multiplier, arithmetic->b_multiplier);
  }
  return EpilogueStep{*arithmetic, other};
}

std::optional<EpilogueStep> step_on_floats(const Layer& layer, const Operands& operands,
                                           std::size_t other) {
  if (const auto* unary = layer.as<Unary>()) return EpilogueStep{unary->function};
  const auto* binary = layer.as<Binary>();
  if (binary == nullptr || operands.input(other).dtype != DType::float32) return std::nullopt;
  const FloatRange clamp{binary->clamp.lowest, binary->clamp.highest};
  return EpilogueStep{EpilogueStep::FloatArithmetic{binary->op, clamp, other == 0}, other};
}

// What `reader` does to `value`, if that can be done in place. `input` is still its own.
std::optional<EpilogueStep> as_epilogue_step(const Graph& graph, const Node& reader,
                                             ValueId value) {
  const Layer& layer = reader.layer;
  const bool is_binary = layer.as<Binary>() != nullptr;
  const auto is_whole = [&](ValueId id) {
    return graph[id].count() == graph[reader.outputs[0]].count();
  };
  if (!is_on_host(reader) || reader.outputs.size() != 1 ||
      (!is_binary && layer.as<Unary>() == nullptr && layer.as<Lookup>() == nullptr) ||
      (is_binary && !std::ranges::all_of(reader.inputs, is_whole)))
    return std::nullopt;
  const DType from = graph[value].dtype;
  const DType to = graph[reader.outputs[0]].dtype;
  const std::size_t other = reader.inputs[0] == value ? 1 : 0;
  if (is_8_bit(from) && is_8_bit(to)) return step_on_bytes(layer, graph.operands(reader), other);
  if (from != DType::float32 || to != DType::float32) return std::nullopt;
  return step_on_floats(layer, graph.operands(reader), other);
}

void fuse_into(Graph& graph, const UseDef& use_def, Node& product) {
  std::vector<EpilogueStep> epilogue;
  std::vector<Node*> chain = {&product};
  ValueIds inputs = product.inputs;
  while (Node* reader = use_def.only_reader(chain.back()->outputs[0])) {
    auto epilogue_step = as_epilogue_step(graph, *reader, chain.back()->outputs[0]);
    if (!epilogue_step || epilogue.size() == most_epilogue_steps) break;
    if (epilogue_step->input) {
      inputs.push_back(reader->inputs[*epilogue_step->input]);
      epilogue_step->input = inputs.size() - 1;
    }
    epilogue.push_back(*epilogue_step);
    chain.push_back(reader);
  }
  if (epilogue.empty()) return;
  const Operands operands = graph.operands(product);
  const auto work = weighted_gemm(product.layer, operands);
  if (!work || !work->takes_epilogue()) return;

  Node fused{Fused{product.layer, operands, epilogue}, inputs, chain.back()->outputs, product.name,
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
        (graph[node->outputs[0]].is_byte_codes() ||
         graph[node->outputs[0]].dtype == DType::float32)) {
      fuse_into(graph, use_def, *node);
    }
  }
  eliminate_dead_code(graph);
}

}  // namespace kvant::core::cpu
