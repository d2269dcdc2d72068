#include "serialization/kvant/version_1.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/limits.h"
#include "graph/subgraph.h"
#include "layers/control/if.h"
#include "layers/math/binary.h"
#include "layers/shape/slice.h"
#include "serialization/kvant/stored_text.h"

namespace kvant::core {
namespace {

void add_filled_part(Graph& graph, ValueId whole, ValueId count, std::int64_t axis, ValueId part) {
  const DType dtype = graph[count].dtype;
  require(is_integer(dtype) && !graph[count].quant, "its count is ", dtype,
          "; expected an integer");
  const ValueId zero = graph.add_constant(Tensor(dtype, {}));
  const ValueId end = graph.add_layer(Binary{BinaryOp::maximum}, {count, zero}, dtype);
  graph.add_node(Slice{.starts = {0}, .axes = {axis}}, {whole, no_value, end}, {part},
                 graph[whole].name);
}

}  // namespace

bool Version1Graph::add_node(const JsonTree& json, const ValueIds& inputs, const ValueIds& outputs,
                             const std::string& name) {
  const std::string_view layer = json.at("layer").string();
  if (layer != "merge" && layer != "filled") return false;
  const std::string_view key = layer == "merge" ? "failure" : "axis";
  const JsonTree* attributes = json.find("attributes");
  if (attributes != nullptr) attributes->allow_only({key});
  const JsonTree* attribute = attributes != nullptr ? attributes->find(key) : nullptr;
  ValueIds all = inputs;
  all.resize(3, no_value);
  require(inputs.size() <= 3 && all[0] != no_value && outputs.size() == 1 &&
              (layer == "merge" || all[1] != no_value),
          "its inputs and outputs do not fit a ", layer);
  if (layer == "merge") {
    graph_.add_node(If{attribute != nullptr ? restored_bytes(attribute->string()) : ""}, all,
                    outputs, name);
  } else {
    add_filled_part(graph_, all[0], all[1],
                    attribute != nullptr ? attribute->integer(-max_rank, max_rank) : 0, outputs[0]);
  }
  return true;
}

// With any nodes that were added for it.
void Version1Graph::guard_last_node(const ValueIds& guards) {
  if (guards.size() > max_nesting) fail(Fault::limit, "branches nest over ", max_nesting, " deep");
  guards_.resize(graph_.nodes.size(), guards);
}

void Version1Graph::migrate() {
  producers_.assign(graph_.values.size(), -1);
  // The merges of one `If` have its guards, its condition and its name. Inner ones come first.
  std::map<std::tuple<int, ValueIds, ValueId, std::string>, std::vector<std::size_t>> groups;
  for (std::size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    for (const ValueId id : node.outputs) producers_[id] = static_cast<std::int32_t>(index);
    if (node.layer.as<If>() == nullptr) continue;
    require(node.inputs.size() == 3 && node.outputs.size() == 1, "version 1 has no layer 'if'");
    const ValueIds& guards = guards_[index];
    groups[{-std::ssize(guards), guards, node.inputs[0], node.name}].push_back(index);
  }
  // A few nodes serve two branches, and are copied.
  layers_left_ = (max_nesting + 2) * std::ssize(graph_.nodes);
  for (const auto& [key, merges] : groups) join_merges(merges);
  for (const auto& [output, rows] : counted_) {
    const ValueId whole = graph_.outputs[output].value;
    graph_.outputs[output].value = graph_.add_value_like(whole);
    add_filled_part(graph_, whole, rows, 0, graph_.outputs[output].value);
  }
}

void Version1Graph::join_merges(const std::vector<std::size_t>& merges) {
  const std::size_t depth = guards_[merges[0]].size();
  Node joined{If{}, {graph_.nodes[merges[0]].inputs[0]}, {}, graph_.nodes[merges[0]].name};
  std::array<ExtractedGraph, 2> branches;
  for (const std::size_t side : {0, 1}) {
    ValueIds results;
    for (const std::size_t index : merges) {
      const Node& merge = graph_.nodes[index];
      results.push_back(merge.inputs[1 + side]);
      if (results.back() == no_value) joined.layer = merge.layer;
    }
    if (std::ranges::count(results, no_value) > 0) continue;
    std::set<std::size_t> inside;
    for (ValueIds open = results; !open.empty();) {
      const std::int32_t index = open.back() == no_value ? -1 : producers_[open.back()];
      open.pop_back();
      if (index < 0 || guards_[index].size() <= depth || !inside.insert(index).second) continue;
      open.insert(open.end(), graph_.nodes[index].inputs.begin(), graph_.nodes[index].inputs.end());
    }
    std::vector<const Node*> nodes;
    nodes.reserve(inside.size());
    for (const std::size_t index : inside) nodes.push_back(&graph_.nodes[index]);
    branches[side] = copy_subgraph(graph_, nodes, {}, results);
    layers_left_ -= layer_count(*branches[side].graph);
    if (layers_left_ < 0) fail(Fault::limit, "its branches share too many layers");
  }
  set_branches(joined, branches[0], branches[1]);
  for (const std::size_t index : merges) {
    joined.outputs.push_back(std::exchange(graph_.nodes[index].outputs, {})[0]);
    producers_[joined.outputs.back()] = static_cast<std::int32_t>(merges.back());
  }
  graph_.nodes[merges.back()] = std::move(joined);
}

}  // namespace kvant::core
