#include "graph/memory_plan.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/mapping.h"
#include "base/sanitizer.h"
#include "graph/use_def.h"
#include "layers/quant/convert.h"

namespace kvant::core {
namespace {

// Best fit, with neighbouring gaps merged.
class ArenaAllocator {
 public:
  std::int64_t size() const { return size_; }

  std::int64_t take(std::int64_t bytes) {
    if (bytes == 0) return 0;
    std::int64_t offset = size_;
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      offset = fit->second;
      const std::int64_t gap = remove_gap(offset);
      if (gap > bytes) add_gap(offset + bytes, gap - bytes);
      return offset;
    }
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == size_) {
      offset = by_offset_.rbegin()->first;
      remove_gap(offset);
    }
    size_ = offset + bytes;
    if (size_ > max_bytes)
      fail(Fault::limit, "the model needs over ", max_bytes, " bytes of working memory");
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (bytes == 0) return;
    if (by_offset_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        bytes += remove_gap(offset);
      }
    }
    add_gap(offset, bytes);
  }

 private:
  void add_gap(std::int64_t offset, std::int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }

  std::int64_t remove_gap(std::int64_t offset) {
    const std::int64_t bytes = by_offset_[offset];
    by_offset_.erase(offset);
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<std::int64_t, std::int64_t> by_offset_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t size_ = 0;
};

// Inputs, states and constants.
std::vector<bool> find_given(const Graph& graph) {
  std::vector<bool> given(graph.values.size(), true);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) given[id] = false;
  }
  return given;
}

constexpr std::int64_t gap_after_tensors = under_thread_sanitizer ? read_slack : 0;

std::int64_t planned_bytes(const Value& value) {
  if (!value.has_shape) return 0;  // it is placed while running
  const std::int64_t bytes = divide_up(value.count() * bits_of(value.dtype), 8);
  return round_up(bytes + gap_after_tensors, byte_alignment);
}

// By owner: the owner that its layer could write it over, or `no_value`.
ValueIds find_overwritable(const Graph& graph, const ValueIds& owner, const Ints& last_use) {
  std::vector<bool> is_result(graph.values.size());
  Graph::for_each_result(graph, [&](ValueId id) { is_result[owner[id]] = true; });
  ValueIds overwritable(graph.values.size(), no_value);
  for (std::int64_t step = 0; step < std::ssize(graph.nodes); ++step) {
    const Node& node = graph.nodes[step];
    const Traits traits = node.layer.traits();
    constexpr int first[] = {0};
    const auto updated = traits.updates_in_place ? first : traits.updated_inputs;
    for (std::size_t output = 0; output < updated.size() && graph.has_shapes(node); ++output) {
      if (updated[output] < 0) continue;
      const ValueId source = owner[node.inputs[updated[output]]];
      const auto reads = std::count_if(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
        return id != no_value && owner[id] == source;
      });
      if (last_use[source] == step && !is_result[source] && reads == 1)
        overwritable[node.outputs[output]] = source;
    }
  }
  return overwritable;
}

}  // namespace

void separate_results(Graph& graph) {
  std::vector<bool> taken = find_given(graph);
  Graph::for_each_result(graph, [&](ValueId& id) {
    if (!taken[id]) {
      taken[id] = true;
      return;
    }
    const ValueId copy = graph.add_value_like(id);
    if (graph[id].has_shape) graph.set_shape(copy, graph[id].shape);
    graph.add_node(Convert{}, {id}, {copy}, graph[id].name);
    id = copy;
  });
}

ValueIds find_owners(const Graph& graph) {
  std::vector<bool> has_own_place = find_given(graph);
  std::vector<bool> is_result(graph.values.size());
  Graph::for_each_result(graph, [&](ValueId id) { is_result[id] = has_own_place[id] = true; });
  ValueIds owner(graph.values.size());
  for (ValueId id = 0; id < std::ssize(owner); ++id) owner[id] = id;
  for (const Node& node : graph.nodes) {
    if (node.layer.role() != Role::view || !graph[node.outputs[0]].has_shape) continue;
    const ValueId source = owner[node.inputs[0]];
    const ValueId view = node.outputs[0];
    if (is_result[view] && has_own_place[source]) continue;
    owner[view] = source;
    if (is_result[view]) has_own_place[source] = true;
  }
  return owner;
}

MemoryPlan plan_memory(const Graph& graph, const Ints& scratch_bytes_by_node) {
  MemoryPlan plan{.owner = find_owners(graph), .offset = Ints(graph.values.size(), -1)};
  const std::int64_t end = std::ssize(graph.nodes);
  Ints last_use(graph.values.size(), -1);
  const auto for_each_operand = [&](const Node& node, const auto& visit) {
    for (const ValueIds* list : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *list) {
        if (id != no_value && !graph[plan.owner[id]].constant) visit(plan.owner[id]);
      }
    }
  };
  for (std::int64_t step = 0; step < end; ++step) {
    for_each_operand(graph.nodes[step], [&](ValueId id) { last_use[id] = step; });
  }

  const ValueIds overwritable = find_overwritable(graph, plan.owner, last_use);
  std::vector<bool> can_be_undone(graph.values.size());

  ArenaAllocator arena;
  const auto place = [&](ValueId id) {
    if (plan.offset[id] < 0) plan.offset[id] = arena.take(planned_bytes(graph[id]));
  };
  const auto keep = [&](ValueId id) {
    place(plan.owner[id]);
    last_use[plan.owner[id]] = end;
  };
  ValueIds caches;
  std::int64_t cache_bytes = 0;
  std::vector<bool> is_input(graph.values.size());
  for (const Port& port : graph.inputs) is_input[port.value] = true;
  for (const Port& port : graph.outputs) {
    const ValueId source = overwritable[plan.owner[port.value]];
    const bool updates_input = source != no_value && is_input[source];
    plan.updated_inputs.push_back(updates_input ? source : no_value);
    if (!updates_input) continue;
    can_be_undone[plan.owner[port.value]] = true;
    caches.insert(caches.end(), {source, plan.owner[port.value]});
    cache_bytes += planned_bytes(graph[source]);
  }
  if (cache_bytes < std::int64_t{huge_page} / 4) caches.clear();
  for (const ValueId id : caches) plan.offset[id] = 0;  // for now

  for (const Port& port : graph.inputs) keep(port.value);
  for (const State& state : graph.states) {
    keep(state.current);
    ValueId first = plan.owner[state.next];
    while (overwritable[first] != no_value) first = overwritable[first];
    if (first != state.current) continue;
    for (ValueId id = plan.owner[state.next]; id != first; id = overwritable[id]) {
      plan.offset[id] = plan.offset[first];
      plan.state_updates.emplace_back(first, id);
      can_be_undone[id] = true;
      keep(id);
    }
  }
  Graph::for_each_result(graph, keep);

  for (std::int64_t step = 0; step < end; ++step) {
    for_each_operand(graph.nodes[step], place);
    const std::int64_t scratch = round_up(scratch_bytes_by_node[step], byte_alignment);
    plan.scratch_offset.push_back(arena.take(scratch));
    const ValueIds& outputs = graph.nodes[step].outputs;
    if (outputs.empty() || !can_be_undone[outputs[0]])
      arena.give_back(plan.scratch_offset.back(), scratch);
    for_each_operand(graph.nodes[step], [&](ValueId id) {
      if (last_use[id] != step) return;
      arena.give_back(plan.offset[id], planned_bytes(graph[id]));
      last_use[id] = -1;
    });
  }
  plan.bytes = plan.caches_offset =
      round_up(arena.size(), caches.empty() ? 1 : Mapping::chunk_bytes);
  for (const ValueId id : caches) {
    plan.offset[id] = plan.bytes;
    plan.bytes += planned_bytes(graph[id]);
  }
  return plan;
}

}  // namespace kvant::core
