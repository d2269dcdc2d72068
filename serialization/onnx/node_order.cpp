#include "serialization/onnx/node_order.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "serialization/onnx/translation.h"

namespace kvant::core::onnx {
namespace {

// With those that its subgraphs take from outside. A subgraph's own names hide any there.
// NOLINTNEXTLINE(misc-no-recursion): `parse_model` bounds the nesting.
std::vector<std::string_view> names_read_by(const NodeMessage& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const GraphMessage& graph = *attribute.graph;
    std::unordered_set<std::string_view> known;
    for (const auto& [name, message] : graph.initializers) known.insert(name);
    for (const PortMessage& port : graph.inputs) known.insert(port.name);
    for (const NodeMessage& inner : graph.nodes)
      known.insert(inner.outputs.begin(), inner.outputs.end());
    const auto read = [&](std::string_view name) {
      if (known.insert(name).second) names.push_back(name);
    };
    for (const NodeMessage& inner : graph.nodes) std::ranges::for_each(names_read_by(inner), read);
    for (const PortMessage& port : graph.outputs) read(port.name);
  }
  return names;
}

}  // namespace

std::string to_text(const NodeMessage& node) {
  return text("node ", quote(name_of(node)), " (", printable(node.op_type.substr(0, 64)), ")");
}

std::vector<const NodeMessage*> running_order(const GraphMessage& graph) {
  std::unordered_map<std::string_view, std::size_t> writers(graph.nodes.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : graph.nodes[i].outputs) {
      if (!name.empty()) writers.emplace(name, i);
    }
  }
  enum class Mark : std::uint8_t { unseen, open, done };
  struct Visit {
    std::size_t node;
    std::vector<std::string_view> unread;
  };
  std::vector<Mark> marks(graph.nodes.size(), Mark::unseen);
  std::vector<Visit> stack;
  std::vector<const NodeMessage*> order;
  const auto enter = [&](std::size_t index) {
    if (marks[index] != Mark::unseen) return;
    marks[index] = Mark::open;
    stack.push_back({index, names_read_by(graph.nodes[index])});
  };
  for (std::size_t root = 0; root < graph.nodes.size(); ++root) {
    for (enter(root); !stack.empty();) {
      Visit& visit = stack.back();
      const NodeMessage& node = graph.nodes[visit.node];
      if (visit.unread.empty()) {
        marks[visit.node] = Mark::done;
        order.push_back(&node);
        stack.pop_back();
        continue;
      }
      const auto writer = writers.find(visit.unread.back());
      visit.unread.pop_back();
      if (writer == writers.end()) continue;
      if (marks[writer->second] == Mark::open) {
        fail(Fault::bad_file, node, ": it is part of a cycle, through tensor ",
             quote(writer->first));
      }
      enter(writer->second);
    }
  }
  return order;
}

}  // namespace kvant::core::onnx
