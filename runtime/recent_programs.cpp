#include "runtime/recent_programs.h"

#include <algorithm>
#include <set>

#include "graph/declared_dims.h"
#include "graph/lowering/lower.h"
#include "graph/subgraph.h"

namespace kvant::core {
namespace {

Graph specialized(const Graph& source, const std::vector<Shape>& shapes) {
  check_budget(layer_count(source) * layer_bytes_in_model);
  Graph graph = source;
  graph.metadata.clear();
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Port& port = graph.inputs[i];
    check_input_shape(port, shapes[i]);
    graph.set_shape(port.value, shapes[i]);
  }
  if (std::ranges::any_of(source.inputs, &Port::is_dynamic)) specialize(graph);
  for (const State& state : graph.states) {
    const Value& current = graph[state.current];
    require(current.bytes() == state.initial.bytes().size(), "the state ", Quoted{current.name},
            " starts with another size");
    if (graph[state.next].has_shape) graph.check_state(state, graph[state.next]);
  }
  return graph;
}

// What it holds beside its arena. Its own constants may also have been packed.
std::int64_t kept_bytes(const Program& program, const Graph& source) {
  std::set<const void*> counted;
  std::int64_t bytes = 0;
  const auto count = [&](const Graph& graph) {
    for (const Value& value : graph.values) {
      if (value.constant && value.bytes() > byte_alignment &&
          counted.insert(value.constant->bytes().address()).second)
        bytes += 2 * static_cast<std::int64_t>(value.bytes());
    }
  };
  for_each_graph(source, count);
  bytes = static_cast<std::int64_t>(program.step_count()) * layer_bytes_in_runner;
  for_each_graph(program.graph(), count);
  return bytes;
}

}  // namespace

std::unique_ptr<Program> RecentPrograms::make(const std::vector<Shape>& shapes,
                                              BackendList backends) {
  Graph graph = specialized(*source_, shapes);
  if (!model_->budget()) {
    auto program = std::make_unique<Program>(std::move(graph), backends);
    program->attach(arena_);
    return program;
  }
  for (Packing packing = packing_;; packing = static_cast<Packing>(static_cast<int>(packing) + 1)) {
    for (const auto& backend : backends) backend->set_packing(packing);
    try {
      auto program = std::make_unique<Program>(graph, backends);
      program->attach({});
      packing_ = packing;
      return program;
    } catch (const Error& error) {
      model_->packed_weights()->release_unused();
      if (error.fault() != Fault::limit || packing == Packing::sparing) throw;
    }
  }
}

Program& RecentPrograms::find_or_make(const std::vector<Shape>& shapes, BackendList backends) {
  if (const auto found = std::ranges::find(entries_, shapes, &Entry::shapes);
      found != entries_.end()) {
    found->program->attach(arena_);
    return *found->program;
  }
  keeps_earlier_ = std::ranges::any_of(source_->inputs, &Port::is_dynamic) && !model_->budget() &&
                   std::ranges::none_of(backends, [](const auto& backend) {
                     return backend->device_memory() != nullptr;
                   });
  Entry entry{shapes};
  entry.program = make(shapes, backends);
  if (keeps_earlier_) entry.bytes = kept_bytes(*entry.program, *source_);
  return *entries_.emplace_back(std::move(entry)).program;
}

void RecentPrograms::switch_to(Program& program) noexcept {
  const auto is_it = [&](const Entry& entry) { return entry.program.get() == &program; };
  entries_.splice(entries_.begin(), entries_, std::ranges::find_if(entries_, is_it));
  std::int64_t room = most_kept_bytes;
  int places = most_kept;
  const std::size_t count = entries_.size();
  entries_.remove_if([&](Entry& entry) {
    if (is_it(entry)) return false;
    if (keeps_earlier_) program.inherit_memory(*entry.program);
    if (!keeps_earlier_ || entry.bytes > room || places-- <= 0) return true;
    room -= entry.bytes;
    entry.program->detach();
    return false;
  });
  if (entries_.size() < count || count == 1) model_->packed_weights()->prune();
  if (program.arena().data() == arena_.data()) program.zero_ports();
  arena_ = program.arena();
}

}  // namespace kvant::core
