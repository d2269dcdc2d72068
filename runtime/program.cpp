#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/memory_budget.h"
#include "graph/use_def.h"

namespace kvant::core {
namespace {

void partition(Graph& graph, BackendList backends) {
  for (Node& node : graph.nodes) {
    if (!node.backend.empty()) continue;
    if (!graph.has_shapes(node)) {
      node.backend = DeferredSteps::backend_name;
      continue;
    }
    const Operands operands = graph.operands(node);
    for (const auto& backend : backends) {
      if (!backend->claims(node.layer, operands)) continue;
      node.backend = backend->name();
      break;
    }
  }
}

Backend& backend_of(const Node& node, BackendList backends) {
  for (const auto& backend : backends) {
    if (backend->name() == node.backend) return *backend;
  }
  fail(Fault::unsupported, "no backend runs it");
}

// Kernels make tables as long as their operands' axes, so an arena that is too large even without
// their scratch memory is refused before any is prepared.
void check_arena(const Graph& graph) {
  const auto is_huge = [](const Value& value) { return value.count() > 1 << 24; };
  if (BudgetScope::current() || std::any_of(graph.values.begin(), graph.values.end(), is_huge)) {
    check_budget(plan_memory(graph, Ints(graph.nodes.size())).bytes);
  }
}

}  // namespace

Program::Program(Graph graph, BackendList backends, const Bytes& arena)
    : graph_(std::move(graph)),
      backends_(backends),
      charge_(charge_budget(std::ssize(graph_.nodes) * layer_bytes_in_runner)) {
  for (const auto& backend : backends) {
    partition(graph_, backends);
    backend->optimize(graph_);
  }
  separate_results(graph_);
  partition(graph_, backends);
  check_arena(graph_);
  prepare_kernels();

  Ints scratch_bytes;
  for (const Step& step : steps_) scratch_bytes.push_back(step.kernel.scratch_bytes);
  plan_ = plan_memory(graph_, scratch_bytes);
  attach(arena);
}

void Program::attach(const Bytes& arena) {
  const auto held = static_cast<std::int64_t>(arena.size());
  // By half at least, so that a growing input seldom allocates.
  arena_ = arena.data() != nullptr && held >= plan_.bytes
               ? arena
               : backends_.front()->allocate(max(plan_.bytes, min(held + held / 2, max_bytes)));
  places_.clear();
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    places_.push_back(graph_[id].constant ? constants_[id]
                                          : arena_.data() + max<std::int64_t>(plan_.offset[id], 0));
  }
  point_steps_at_places();
  const auto lacks_shape = [](const Value& value) { return !value.has_shape; };
  if (std::any_of(graph_.values.begin(), graph_.values.end(), lacks_shape))
    deferred_ = std::make_unique<DeferredSteps>(*this, backends_);
}

void Program::detach() noexcept {
  arena_ = {};
  deferred_.reset();
}

void Program::zero_ports() const noexcept {
  for (const auto* ports : {&graph_.inputs, &graph_.outputs}) {
    for (const Port& port : *ports) {
      if (!is_deferred(port.value)) std::memset(data(port.value), 0, graph_[port.value].bytes());
    }
  }
}

void Program::prepare_kernels() {
  const ValueIds owner = find_owners(graph_);
  steps_.reserve(graph_.nodes.size());
  constants_.resize(graph_.values.size());
  // As early as it is known, so that a later kernel does not evict them in vain.
  const auto pin = [&](ValueId id) {
    if (id != no_value && graph_[id].constant)
      constants_[id] = graph_[id].constant->data<std::byte>();
  };
  Graph::for_each_result(graph_, pin);
  for (const Node& node : graph_.nodes) {
    const Step& step = steps_.emplace_back(prepare_step(node, owner));
    for (const ValueId guard : node.guards) pin(guard);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (i != 1 || !step.kernel.keeps_weights) pin(node.inputs[i]);
    }
  }
}

Program::Step Program::prepare_step(const Node& node, const ValueIds& owner) const {
  Step step;
  if (node.backend == DeferredSteps::backend_name) {
    step.kernel.name = "chosen while running";
    step.is_deferred = true;
    return step;
  }
  step.inputs.resize(node.inputs.size());
  step.outputs.resize(node.outputs.size());
  const auto is_written = [&](ValueId id) { return owner[id] == id && graph_[id].count() > 0; };
  if (std::none_of(node.outputs.begin(), node.outputs.end(), is_written)) return step;
  within(
      [&] { step.kernel = backend_of(node, backends_).prepare(node.layer, graph_.operands(node)); },
      node);
  return step;
}

void Program::point_steps_at_places() {
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    if (steps_[index].is_deferred) continue;
    const Node& node = graph_.nodes[index];
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      steps_[index].inputs[i] = node.inputs[i] == no_value ? nullptr : data(node.inputs[i]);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      steps_[index].outputs[i] = data(node.outputs[i]);
  }
}

void Program::relocate(ValueId id, void* memory) {
  const ValueId owner = plan_.owner[id];
  std::byte* place =
      memory != nullptr ? static_cast<std::byte*>(memory) : arena_.data() + plan_.offset[owner];
  for (const auto& [current, update] : plan_.state_updates) {
    if (current == owner) places_[update] = place;
  }
  if (std::exchange(places_[owner], place) != place) point_steps_at_places();
}

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting of loops.
void Program::run_node(std::size_t node) const {
  const Step& step = steps_[node];
  if (!step.kernel.run && !step.is_deferred) return;
  const Node& source = graph_.nodes[node];
  for (const ValueId guard : source.guards) {
    if (*data(guard) != std::byte{0}) continue;
    if (step.is_deferred) deferred_->skip(node);
    return;
  }
  if (step.is_deferred) return within([&] { deferred_->run(node); }, source);
  within(
      [&] {
        step.kernel.run(
            {step.inputs.data(), step.outputs.data(), arena_.data() + plan_.scratch_offset[node]});
      },
      source);
}

void Program::undo(std::size_t nodes) const {
  while (nodes-- > 0) {
    const Step& step = steps_[nodes];
    if (!step.kernel.undo || step.inputs[0] != step.outputs[0]) continue;
    step.kernel.undo(
        {step.inputs.data(), step.outputs.data(), arena_.data() + plan_.scratch_offset[nodes]});
  }
}

}  // namespace kvant::core
