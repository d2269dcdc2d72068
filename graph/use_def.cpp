#include "graph/use_def.h"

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
      if (place == node.inputs.size()) {
        marks_[index] = Mark::done;
        order_.push_back(index);
        stack_.pop_back();
      } else if (const ValueId id = node.inputs[place]; id != no_value) {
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
  for (ValueId& id : node.inputs) {
    if (id != no_value) visit(id);
  }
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
  ValueIds kept = numbers;
  bool moved = false;
  for (ValueId gap = 0; gap < std::ssize(kept); ++gap) {
    if (kept[gap] != no_value) continue;
    while (std::ssize(kept) > gap && kept.back() == no_value) kept.pop_back();
    if (std::ssize(kept) == gap) break;
    kept[gap] = kept.back();
    numbers[kept.back()] = gap;
    kept.pop_back();
    moved = true;
  }
  if (kept.size() < numbers.size()) graph.values.keep(kept);
  if (moved) for_each_use(graph, [&](ValueId& id) { id = numbers[id]; });
}

// Drops the nodes that no result needs, if the others are in running order already. One sweep
// tells both, where sorting takes two walks.
bool prune_ordered_nodes(Graph& graph, const std::vector<std::int32_t>& sources) {
  std::vector<std::uint8_t> needed(graph.nodes.size());
  auto index = static_cast<std::int32_t>(graph.nodes.size());
  bool in_order = true;
  const auto need = [&](ValueId id) {
    in_order = in_order && id >= 0 && id < std::ssize(sources) && sources[id] != unproduced &&
               sources[id] < index;
    if (in_order && sources[id] != given) needed[sources[id]] = 1;
  };
  Graph::for_each_result(graph, need);
  while (in_order && index-- > 0) {
    if (needed[index] != 0) for_each_read(graph.nodes[index], need);
  }
  if (!in_order) return false;
  std::vector<std::int32_t> order;
  for (index = 0; index < std::ssize(needed); ++index) {
    if (needed[index] != 0) order.push_back(index);
  }
  if (order.size() < needed.size()) graph.nodes.keep(order);
  return true;
}

void sort_nodes(Graph& graph, const std::vector<std::int32_t>& sources) {
  NodeWalk needed(graph, sources);
  Graph::for_each_result(graph, [&](ValueId id) { needed.visit(id); });
  NodeWalk sorted(graph, sources);
  for (std::int32_t index = 0; index < std::ssize(graph.nodes); ++index) {
    if (needed.has_seen(index)) sorted.visit(graph.nodes[index].outputs[0]);
  }
  graph.nodes.keep(sorted.order());
}

}  // namespace

UseDef::UseDef(Graph& graph) : entries_(graph.values.size()) {
  for (Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    for_each_read(node, [&](ValueId id) { ++entries_[id].reader_count; });
    for (const ValueId id : node.outputs) entries_[id].producer = &node;
  }
  std::size_t reads = 0;
  for (Entry& entry : entries_) {
    entry.first_reader = reads;
    reads += std::exchange(entry.reader_count, 0);
  }
  readers_.resize(reads);
  for (Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    for_each_read(node, [&](ValueId id) {
      readers_[entries_[id].first_reader + entries_[id].reader_count++] = &node;
    });
  }
  Graph::for_each_result(graph, [&](ValueId id) { entries_[id].is_result = true; });
}

std::span<Node* const> UseDef::readers(ValueId id) const {
  if (!knows(id)) return {};
  return {readers_.data() + entries_[id].first_reader, entries_[id].reader_count};
}

void eliminate_dead_code(Graph& graph) {
  const std::vector<std::int32_t> sources = find_sources(graph);
  if (!prune_ordered_nodes(graph, sources)) sort_nodes(graph, sources);
  drop_unused_values(graph);
}

void UseReplacer::add(ValueId from, ValueId to) {
  if (from >= std::ssize(targets_)) targets_.resize(from + 1, no_value);
  targets_[from] = to;
}

void UseReplacer::apply(Graph& graph) {
  if (targets_.empty()) return;
  targets_.resize(graph.values.size(), no_value);
  const auto follow = [&](ValueId& id) {
    ValueId end = id;
    while (targets_[end] != no_value) end = targets_[end];
    while (id != end) id = std::exchange(targets_[id], end);
  };
  for (Node& node : graph.nodes) for_each_read(node, follow);
  Graph::for_each_result(graph, follow);
}

}  // namespace kvant::core
