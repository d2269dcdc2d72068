#include <algorithm>

#include "backends/cpu/gemm/fused_attention.h"
#include "backends/cpu/passes/passes.h"
#include "graph/use_def.h"
#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"

namespace kvant::core::cpu {
namespace {

// Real models have a handful. The limit keeps the search linear.
constexpr std::size_t most_attention_nodes = 16;

// Whether any rows of its operands are tensors of their own.
bool splits_into_rows(const Graph& graph, const Node& node) {
  const auto splits = [&](ValueId id) {
    return id != no_value && graph[id].count() > 0 && !is_4_bit(graph[id].dtype) &&
           !is_rare(graph[id].dtype) && graph[id].quant.has_one_scale();
  };
  return is_on_host(node) && node.outputs.size() == 1 && splits(node.outputs[0]) &&
         graph[node.outputs[0]].is_real() && graph[node.outputs[0]].shape.rank() >= 2 &&
         node.inputs.size() <= FusedAttention::most_stage_inputs &&
         std::all_of(node.inputs.begin(), node.inputs.end(), splits);
}

bool is_computed_matmul(const Graph& graph, const Node& node) {
  const auto* matmul = node.layer.as<MatMul>();
  return matmul != nullptr && !matmul->transpose_left &&
         matmul->options.dynamic == GemmOptions::Dynamic::off && node.inputs.size() == 2 &&
         splits_into_rows(graph, node) && !graph[node.inputs[1]].constant &&
         graph[node.inputs[0]].shape.rank() >= 2 && graph[node.inputs[1]].shape.rank() >= 2;
}

// Whether each row of the output comes from the same row of the scores.
bool keeps_rows(const Graph& graph, const Node& node, ValueId scores) {
  const Shape& input = graph[scores].shape;
  const Shape& output = graph[node.outputs[0]].shape;
  const Layer& layer = node.layer;
  if (layer.as<MatMul>() != nullptr) {
    return is_computed_matmul(graph, node) && node.inputs[0] == scores &&
           input.count() / input[-1] == output.count() / output[-1];
  }
  if (input.count() != output.count() || input[-1] != output[-1]) return false;
  if (const auto* softmax = layer.as<Softmax>()) return softmax->axis == input.rank() - 1;
  if (layer.as<Lookup>() != nullptr || layer.role() == Role::view) return node.inputs[0] == scores;
  return layer.as<Binary>() != nullptr || layer.as<Unary>() != nullptr ||
         layer.as<Select>() != nullptr || layer.as<Convert>() != nullptr;
}

// The nodes from `first` to the matmul that reads its scores, if a softmax lies between.
std::vector<Node*> attention_from(const Graph& graph, const UseDef& use_def, Node& first) {
  std::vector<Node*> nodes = {&first};
  bool has_softmax = false;
  while (nodes.size() < most_attention_nodes) {
    const ValueId scores = nodes.back()->outputs[0];
    Node* next = use_def.only_reader(scores);
    if (next == nullptr || !splits_into_rows(graph, *next) || !keeps_rows(graph, *next, scores))
      break;
    nodes.push_back(next);
    if (next->layer.as<MatMul>() != nullptr) return has_softmax ? nodes : std::vector<Node*>{};
    has_softmax = has_softmax || next->layer.as<Softmax>() != nullptr;
  }
  return {};
}

}  // namespace

void fuse_attention(Graph& graph, const Caches& caches) {
  const UseDef use_def(graph);
  bool changed = false;
  for (Node& first : graph.nodes) {
    if (!is_computed_matmul(graph, first) ||
        static_cast<std::int64_t>(graph[first.outputs[0]].bytes()) < caches.level2 / 2)
      continue;
    const std::vector<Node*> nodes = attention_from(graph, use_def, first);
    if (nodes.empty()) continue;
    FusedAttention attention;
    ValueIds inputs;
    ValueId scores = no_value;
    for (Node* node : nodes) {
      if (node->layer.role() != Role::view) {
        FusedAttention::Stage stage{node->layer, graph.operands(*node)};
        for (std::size_t i = 0; i < node->inputs.size(); ++i) {
          if (node->inputs[i] == scores) stage.scores = i;
          inputs.push_back(node->inputs[i] == scores ? no_value : node->inputs[i]);
        }
        attention.stages.push_back(std::move(stage));
      }
      scores = node->outputs[0];
      if (node != nodes.back()) node->outputs.clear();
    }
    Node& last = *nodes.back();
    last.layer = std::move(attention);
    last.inputs = std::move(inputs);
    last.backend = {};
    changed = true;
  }
  if (changed) eliminate_dead_code(graph);
}

}  // namespace kvant::core::cpu
