#include "runtime/program.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/limits.h"
#include "base/memory_budget.h"
#include "graph/capacities.h"
#include "graph/use_def.h"
#include "runtime/control_step.h"

namespace kvant::core {
namespace {

constexpr std::string_view control_backend = "control";

void partition(Graph& graph, BackendList backends) {
  for (Node& node : graph.nodes) {
    if (!node.backend.empty()) continue;
    if (!graph.has_shapes(node) || !node.bodies.empty()) {
      node.backend = node.bodies.empty() ? DeferredSteps::backend_name : control_backend;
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

void check_fits(const Value& value, const TensorType& given) {
  require(given.shape == value.shape, "the value ", Quoted{value.name}, " is ", given.shape,
          "; expected ", value.shape);
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): the readers bound the nesting of bodies.
Program::Program(Graph graph, BackendList backends)
    : graph_(std::move(graph)),
      backends_(backends),
      charge_(charge_budget(std::ssize(graph_.nodes) * layer_bytes_in_runner)),
      capacities_(output_capacities(graph_)) {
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
}

Program::~Program() = default;

void Program::attach(const Bytes& arena) {
  const auto held = static_cast<std::int64_t>(arena.size());
  // By half at least, so that a growing input seldom allocates.
  const std::int64_t size = max(plan_.bytes, min(held + held / 2, max_bytes));
  const bool is_sparse = plan_.caches_offset < plan_.bytes;
  arena_ = arena.data() != nullptr && held >= plan_.bytes ? arena
           : is_sparse                                    ? Bytes::reserve(size)
                                                          : Bytes::allocate(size);
  places_.clear();
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
    places_.push_back(graph_[id].constant ? constants_[id]
                                          : arena_.data() + max<std::int64_t>(plan_.offset[id], 0));
  }
  point_steps_at_places();
  const auto lacks_shape = [](const Value& value) { return !value.has_shape; };
  if (std::any_of(graph_.values.begin(), graph_.values.end(), lacks_shape))
    deferred_ = std::make_unique<DeferredSteps>(*this, backends_);
  for (std::size_t i = 0; i < capacities_.size(); ++i) {
    if (capacities_[i]) deferred_->make_room(graph_.outputs[i].value, *capacities_[i]);
  }
  for (std::size_t node = 0; node < steps_.size(); ++node) {
    if (!steps_[node].control) continue;
    const Bytes scratch =
        arena_.slice(plan_.scratch_offset[node], steps_[node].kernel.scratch_bytes);
    for (const auto& body : steps_[node].control->bodies()) body->attach(scratch);
  }
}

void Program::detach() noexcept {
  arena_ = {};
  deferred_.reset();
  for (const Step& step : steps_) {
    if (!step.control) continue;
    for (const auto& body : step.control->bodies()) body->detach();
  }
}

void Program::inherit_memory(Program& earlier) noexcept {
  if (deferred_ && earlier.deferred_) deferred_->inherit_memory(*earlier.deferred_);
}

void Program::zero_ports() const noexcept {
  for (const auto* ports : {&graph_.inputs, &graph_.outputs}) {
    for (const Port& port : *ports) {
      if (!is_deferred(port.value) && plan_.offset[plan_.owner[port.value]] < plan_.caches_offset)
        std::memset(data(port.value), 0, graph_[port.value].bytes());
    }
  }
  std::byte* caches = arena_.data() + plan_.caches_offset;
  const std::size_t size = plan_.bytes - plan_.caches_offset;
  if (size > 0 && !(arena_.range() && discard_pages(caches, size))) std::memset(caches, 0, size);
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
    Step& step = steps_.emplace_back(prepare_step(node, owner));
    step.number = step_count_++;
    if (!node.bodies.empty()) within([&] { prepare_control(node, step); }, node);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (i != step.kernel.weights_input || !step.kernel.keeps_weights) pin(node.inputs[i]);
    }
  }
}

Program::Step Program::prepare_step(const Node& node, const ValueIds& owner) const {
  Step step;
  if (!node.bodies.empty()) return step;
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

void Program::prepare_control(const Node& node, Step& step) {
  step.control = ControlStep::make(node, backends_);
  step.live.resize(node.inputs.size());
  for (const auto& body : step.control->bodies()) {
    step.kernel.scratch_bytes = std::max(step.kernel.scratch_bytes, body->arena_bytes());
    step_count_ += body->step_count();
  }
}

void Program::for_each_step(const std::function<void(const Program&, std::size_t)>& visit) const {
  for (std::size_t node = 0; node < steps_.size(); ++node) {
    visit(*this, node);
    if (!steps_[node].control) continue;
    for (const auto& body : steps_[node].control->bodies()) body->for_each_step(visit);
  }
}

void Program::point_steps_at_places() {
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    if (steps_[index].is_deferred || steps_[index].control) continue;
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

bool Program::stays_with(ValueId id, std::string_view backend) const {
  const auto is_it = [&](ValueId other) {
    return other != no_value && plan_.owner[other] == plan_.owner[id];
  };
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const Node& node = graph_.nodes[index];
    const Step& step = steps_[index];
    if (node.backend != backend && (step.kernel.run || step.control || step.is_deferred) &&
        (std::ranges::any_of(node.inputs, is_it) || std::ranges::any_of(node.outputs, is_it)))
      return false;
  }
  return std::ranges::none_of(graph_.states, is_it, &State::next);
}

void Program::lend(ValueId id, const LiveValue& source) {
  if (is_deferred(id)) return deferred_->lend_to(id, source);
  check_fits(graph_[id], *source.type);
  relocate(id, source.data);
}

void Program::assign(ValueId id, const LiveValue& source) const {
  if (!is_deferred(id)) check_fits(graph_[id], *source.type);
  std::memcpy(is_deferred(id) ? deferred_->make_room(id, source.type->shape) : data(id),
              source.data, source.type->bytes());
}

void Program::run_node(std::size_t node, std::span<double> seconds) const {
  const Step& step = steps_[node];
  if (step.control) {
    const auto of_bodies = seconds.empty() ? seconds : seconds.subspan(step.number + 1);
    return within([&] { run_control(node, of_bodies); }, graph_.nodes[node]);
  }
  if (!step.kernel.run && !step.is_deferred) return;
  if (seconds.empty()) return within([&] { run_kernel(node); }, graph_.nodes[node]);
  const auto start = std::chrono::steady_clock::now();
  run_node(node);
  seconds[step.number] +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Program::run_control(std::size_t node, std::span<double> seconds) const {
  const Step& step = steps_[node];
  const Node& source = graph_.nodes[node];
  for (std::size_t i = 0; i < source.inputs.size(); ++i)
    step.live[i] = source.inputs[i] == no_value ? LiveValue{} : value(source.inputs[i]);
  step.control->run(step.live, seconds);
  for (std::size_t i = 0; i < source.outputs.size() && !is_cancelled(); ++i)
    assign(source.outputs[i], step.control->result(i));
}
// NOLINTEND(misc-no-recursion)

void Program::run_kernel(std::size_t node) const {
  const Step& step = steps_[node];
  if (step.is_deferred) return deferred_->run(node);
  step.kernel.run(
      {step.inputs.data(), step.outputs.data(), arena_.data() + plan_.scratch_offset[node]});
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
