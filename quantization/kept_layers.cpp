#include "quantization/kept_layers.h"

#include <algorithm>
#include <array>

#include "graph/subgraph.h"
#include "serialization/ini/words.h"

namespace kvant::core {
namespace {

// Only `*` is special, since layers' names hold brackets and backslashes.
bool matches_pattern(std::string_view name, std::string_view pattern) {
  std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (std::size_t used = star; used != std::string_view::npos;) {
    name.remove_prefix(used);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return name.ends_with(pattern);
    used = name.find(pattern.substr(0, star));
    if (used != std::string_view::npos) used += star;
  }
  return false;
}

bool is_named(const Graph& graph, const Node& node, std::string_view pattern) {
  return std::ranges::any_of(
      std::array{&node.name, &graph[node.outputs[0]].name},
      [&](const std::string* name) { return !name->empty() && matches_pattern(*name, pattern); });
}

}  // namespace

const std::string& layer_name(const Graph& graph, const Node& node) {
  return node.name.empty() ? graph[node.outputs[0]].name : node.name;
}

void check_patterns(const Graph& whole, const Patterns& keep_float) {
  for (const std::string& pattern : keep_float) {
    ini::Words names;
    bool is_used = false;
    for_each_graph(whole, [&](const Graph& graph) {
      for (const Node& node : graph.nodes) {
        is_used = is_used || is_named(graph, node, pattern);
        for (const std::string* name : {&node.name, &graph[node.outputs[0]].name}) {
          if (!name->empty()) names.emplace_back(*name);
        }
      }
    });
    if (is_used) continue;
    fail(Fault::invalid_argument, "no layer named ", quote(pattern), " can be kept in float",
         names.empty() ? "" : "; the nearest is " + quote(ini::nearest(pattern, names)));
  }
}

std::vector<bool> find_eligible_nodes(const Graph& graph, const std::vector<bool>& varies,
                                      const Patterns& keep_float) {
  std::vector<bool> chosen;
  for (const Node& node : graph.nodes) {
    const auto keeps = [&](const std::string& pattern) { return is_named(graph, node, pattern); };
    chosen.push_back(varies[node.outputs[0]] && std::ranges::none_of(keep_float, keeps));
  }
  return chosen;
}

}  // namespace kvant::core
