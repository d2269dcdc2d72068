#include "runtime/deferred_steps.h"

#include <algorithm>

#include "runtime/program.h"

namespace kvant::core {
namespace {

Kernel prepare_alone(const Layer& layer, const Operands& operands, BackendList backends) {
  const auto is_empty = [](const Operand& output) { return output.count() == 0; };
  if (std::all_of(operands.outputs.begin(), operands.outputs.end(), is_empty)) return {};
  for (const auto& backend : backends) {
    if (backend->claims(layer, operands)) return backend->prepare(layer, operands);
  }
  fail(Fault::unsupported, "no backend runs it");
}

}  // namespace

DeferredSteps::DeferredSteps(const Program& program, BackendList backends)
    : program_(program),
      backends_(backends),
      places_(program.graph().values.size()),
      steps_(program.graph().nodes.size()) {
  const Graph& graph = program.graph();
  for (ValueId id = 0; id < std::ssize(places_); ++id) {
    if (!graph[id].has_shape) places_[id].type = graph[id];
  }
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.backend != backend_name) continue;
    Step& step = steps_[index];
    step.needs_value.resize(node.inputs.size());
    step.live.resize(node.inputs.size());
    step.inputs.resize(node.inputs.size());
    step.outputs.resize(node.outputs.size());
  }
  assign_slots();
}

void DeferredSteps::assign_slots() {
  const Graph& graph = program_.graph();
  constexpr std::size_t never = SIZE_MAX;
  std::vector<std::size_t> last_use(places_.size());
  const auto for_each_deferred = [&](const Node& node, const auto& visit) {
    for (const ValueIds* list : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *list) {
        if (id != no_value && !graph[id].has_shape) visit(id);
      }
    }
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for_each_deferred(graph.nodes[index], [&](ValueId id) { last_use[id] = index; });
  }
  std::vector<std::size_t> free;
  const auto take_slot = [&](ValueId id, bool is_its_own) {
    if (graph[id].has_shape) return;
    if (is_its_own || free.empty()) {
      free.push_back(slots_.size());
      slots_.emplace_back();
    }
    places_[id].slot = free.back();
    free.pop_back();
  };
  Graph::for_each_result(graph, [&](ValueId id) { last_use[id] = never; });
  for (const Port& port : graph.inputs) {
    last_use[port.value] = never;
    take_slot(port.value, true);
  }
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].outputs) take_slot(id, last_use[id] == never);
    for_each_deferred(graph.nodes[index], [&](ValueId id) {
      if (last_use[id] != index) return;
      free.push_back(places_[id].slot);
      last_use[id] = never;
    });
  }
}

void DeferredSteps::inherit_memory(DeferredSteps& earlier) noexcept {
  for (std::size_t i = 0; i < std::min(slots_.size(), earlier.slots_.size()); ++i)
    slots_[i].inherit(earlier.slots_[i]);
  scratch_.inherit(earlier.scratch_);
}

LiveValue DeferredSteps::value(ValueId id) const {
  const Place& place = places_[id];
  return {place.is_present ? &place.type : nullptr,
          place.lent != nullptr ? place.lent : slots_[place.slot].data()};
}

std::byte* DeferredSteps::make_room(ValueId id, const Shape& shape) {
  Place& place = places_[id];
  std::byte* data =
      slots_[place.slot].reserve(divide_up(shape.count() * bits_of(place.type.dtype), 8));
  place.type.shape = shape;
  place.is_present = true;
  return data;
}

void DeferredSteps::lend_to(ValueId id, const LiveValue& source) {
  Place& place = places_[id];
  place.type.shape = source.type->shape;
  place.is_present = true;
  place.lent = source.data;
}

bool DeferredSteps::is_prepared(const Step& step) {
  if (!step.given) return false;
  for (std::size_t i = 0; i < step.live.size(); ++i) {
    const auto& before = step.given->inputs[i];
    const LiveValue& now = step.live[i];
    if (before.has_value() != (now.type != nullptr)) return false;
    if (!before) continue;
    if (before->shape != now.type->shape) return false;
    if (step.needs_value[i] && std::memcmp(before->constant_data(), now.data, before->bytes()) != 0)
      return false;
  }
  return true;
}

void DeferredSteps::prepare(const Node& node, Step& step) {
  step.given.reset();
  step.kernel = {};
  Operands given = program_.graph().operands(node);
  given.inputs.resize(node.inputs.size());
  // Each attempt may find that one more input's value is needed.
  while (!step.given) {
    for (std::size_t i = 0; i < given.inputs.size(); ++i) {
      const auto& [type, data] = step.live[i];
      if (type == nullptr) {
        given.inputs[i].reset();
        continue;
      }
      given.inputs[i]->shape = type->shape;
      if (step.needs_value[i])
        given.inputs[i]->constant =
            Tensor(type->dtype, type->shape, Bytes::copy_of(data, type->bytes()));
    }
    Operands operands = given;
    try {
      const Layer layer = node.layer.resolve(operands);
      step.kernel = prepare_alone(layer, operands, backends_);
      step.results = std::move(operands.outputs);
      step.given = given;
    } catch (const NeedsValue& lack) {
      const auto needed =
          std::find_if(operands.inputs.begin(), operands.inputs.end(),
                       [&](const auto& input) { return input && &*input == lack.operand; });
      if (needed == operands.inputs.end()) throw;
      step.needs_value[needed - operands.inputs.begin()] = true;
    }
  }
}

void DeferredSteps::run(std::size_t node) {
  const Node& source = program_.graph().nodes[node];
  Step& step = steps_[node];
  for (std::size_t i = 0; i < source.inputs.size(); ++i) {
    step.live[i] = source.inputs[i] == no_value ? LiveValue{} : program_.value(source.inputs[i]);
    step.inputs[i] = step.live[i].type != nullptr ? step.live[i].data : nullptr;
  }
  if (!is_prepared(step)) prepare(source, step);
  for (std::size_t i = 0; i < source.outputs.size(); ++i)
    step.outputs[i] = make_room(source.outputs[i], step.results[i].shape);
  if (!step.kernel.run) return;
  step.kernel.run(
      {step.inputs.data(), step.outputs.data(), scratch_.reserve(step.kernel.scratch_bytes)});
}

}  // namespace kvant::core
