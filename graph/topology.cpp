#include "graph/topology.h"

#include <numeric>
#include <utility>

namespace kvant::core {
namespace {

constexpr std::int32_t unproduced = -1;
constexpr std::int32_t given = -2;  // an input, a state or a constant

void check_id(const Graph& graph, ValueId id) {
  require(id >= 0 && id < std::ssize(graph.values), "tensor number ", id, " does not exist");
}

// For each value, the index of its node, or one of the marks above.
std::vector<std::int32_t> find_sources(const Graph& graph) {
  std::vector<std::int32_t> sources(graph.values.size(), unproduced);
  const auto claim = [&](ValueId id, std::int32_t source) {
    check_id(graph, id);
    if (sources[id] != unproduced)
      fail(Fault::invalid_argument, "tensor ", quote(graph[id].name), " is written twice");
    sources[id] = source;
  };
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph[id].constant) claim(id, given);
  }
  for (const Port& port : graph.inputs) claim(port.value, given);
  for (const State& state : graph.states) claim(state.current, given);
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    for (const ValueId id : node.outputs) within([&] { claim(id, index); }, node);
  }
  return sources;
}

// Depth first, with a stack of its own, since a file decides the depth.
class NodeWalk {
 public:
  NodeWalk(const Graph& graph, const std::vector<std::int32_t>& sources)
      : graph_(graph), sources_(sources), marks_(graph.nodes.size(), Mark::unseen) {}

  bool has_seen(std::int32_t node) const { return marks_[node] != Mark::unseen; }
  const std::vector<std::int32_t>& order() const { return order_; }

  void visit(ValueId root) {
    enter(root);
    while (!stack_.empty()) {
      const auto [index, place] = stack_.back();
      const Node& node = graph_.nodes[index];
      ++stack_.back().second;
      if (place == node.guards.size() + node.inputs.size()) {
        marks_[index] = Mark::done;
        order_.push_back(index);
        stack_.pop_back();
      } else if (place < node.guards.size()) {
        within([&, id = node.guards[place]] { enter(id); }, node);
      } else if (const ValueId id = node.inputs[place - node.guards.size()]; id != no_value) {
        within([&] { enter(id); }, node);
      }
    }
  }

 private:
  enum class Mark : std::uint8_t { unseen, open, done };

  void enter(ValueId id) {
    check_id(graph_, id);
    const std::int32_t source = sources_[id];
    if (source == unproduced)
      fail(Fault::invalid_argument, "nothing produces tensor ", quote(graph_[id].name));
    if (source == given || marks_[source] == Mark::done) return;
    if (marks_[source] == Mark::open) {
      fail(Fault::invalid_argument, "it is part of a cycle, through tensor ",
           quote(graph_[id].name));
    }
    marks_[source] = Mark::open;
    stack_.emplace_back(source, 0);
  }

  const Graph& graph_;
  const std::vector<std::int32_t>& sources_;
  std::vector<Mark> marks_;
  std::vector<std::pair<std::int32_t, std::size_t>> stack_;
  std::vector<std::int32_t> order_;
};

template <class Visit>
void for_each_read(Node& node, const Visit& visit) {
  for (ValueId& id : node.guards) visit(id);
  for (ValueId& id : node.inputs) {
    if (id != no_value) visit(id);
  }
}

// Keeps the items that `order` lists, in that order. In place, since a graph may be far larger than
// the caches, and most calls move little.
template <class Item>
void rearrange(std::deque<Item>& items, const std::vector<std::int32_t>& order) {
  std::vector<std::int32_t> place(items.size());  // of each item, as it was numbered at the start
  std::iota(place.begin(), place.end(), 0);
  std::vector<std::int32_t> occupant = place;
  for (std::int32_t to = 0; to < std::ssize(order); ++to) {
    const std::int32_t from = place[order[to]];
    if (from == to) continue;
    std::swap(items[to], items[from]);
    occupant[from] = occupant[to];
    place[occupant[from]] = from;
  }
  items.erase(items.begin() + std::ssize(order), items.end());
}

template <class Visit>
void for_each_use(Graph& graph, const Visit& visit) {
  for (Port& port : graph.inputs) visit(port.value);
  for (State& state : graph.states) visit(state.current);
  for (Node& node : graph.nodes) {
    for_each_read(node, visit);
    for (ValueId& id : node.outputs) visit(id);
  }
  Graph::for_each_result(graph, visit);
}

// Fills each gap with the last value that is in use.
void drop_unused_values(Graph& graph) {
  ValueIds numbers(graph.values.size(), no_value);
  for_each_use(graph, [&](ValueId id) { numbers[id] = id; });
  auto end = static_cast<ValueId>(numbers.size());
  bool moved = false;
  for (ValueId gap = 0; gap < end; ++gap) {
    if (numbers[gap] != no_value) continue;
    --end;
    while (end > gap && numbers[end] == no_value) --end;
    if (end == gap) break;
    graph[gap] = std::move(graph[end]);
    numbers[end] = gap;
    moved = true;
  }
  graph.values.resize(end);
  if (moved) for_each_use(graph, [&](ValueId& id) { id = numbers[id]; });
}

// Whether the nodes are all needed and in running order already, which one sweep can tell.
bool has_tidy_nodes(Graph& graph, const std::vector<std::int32_t>& sources) {
  std::vector<bool> needed(graph.nodes.size());
  auto index = static_cast<std::int32_t>(graph.nodes.size());
  bool in_order = true;
  const auto need = [&](ValueId id) {
    in_order = in_order && id >= 0 && id < std::ssize(sources) && sources[id] != unproduced &&
               sources[id] < index;
    if (in_order && sources[id] != given) needed[sources[id]] = true;
  };
  Graph::for_each_result(graph, need);
  while (in_order && index-- > 0) {
    in_order = needed[index];
    for_each_read(graph.nodes[index], need);
  }
  return in_order;
}

void sort_nodes(Graph& graph, const std::vector<std::int32_t>& sources) {
  NodeWalk needed(graph, sources);
  Graph::for_each_result(graph, [&](ValueId id) { needed.visit(id); });
  NodeWalk sorted(graph, sources);
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    if (needed.has_seen(index)) sorted.visit(graph.nodes[index].outputs[0]);
  }
  rearrange(graph.nodes, sorted.order());
}

}  // namespace

Topology::Topology(Graph& graph) : entries_(graph.values.size()) {
  for (Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    for_each_read(node, [&](ValueId id) { entries_[id].readers.push_back(&node); });
    for (const ValueId id : node.outputs) entries_[id].producer = &node;
  }
  Graph::for_each_result(graph, [&](ValueId id) { entries_[id].is_result = true; });
}

const std::vector<Node*>& Topology::readers(ValueId id) const {
  static const std::vector<Node*> nobody;
  return knows(id) ? entries_[id].readers : nobody;
}

void tidy(Graph& graph) {
  const std::vector<std::int32_t> sources = find_sources(graph);
  if (!has_tidy_nodes(graph, sources)) sort_nodes(graph, sources);
  drop_unused_values(graph);
}

void redirect(Graph& graph, const std::map<ValueId, ValueId>& replacements) {
  if (replacements.empty()) return;
  ValueIds targets(graph.values.size(), no_value);
  for (const auto& [from, to] : replacements) targets[from] = to;
  const auto follow = [&](ValueId& id) {
    ValueId end = id;
    while (targets[end] != no_value) end = targets[end];
    while (id != end) id = std::exchange(targets[id], end);
  };
  for (Node& node : graph.nodes) for_each_read(node, follow);
  Graph::for_each_result(graph, follow);
}

}  // namespace kvant::core
