#include "runtime/loop_step.h"

#include "graph/shape_inference.h"
#include "graph/subgraph.h"
#include "layers/control/loop.h"
#include "layers/math/random.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

Shape stacked_shape(std::int64_t rounds, Ints item) {
  item.insert(item.begin(), rounds);
  return item;
}

bool draws_random_numbers(const Node& node) {
  const auto is_random = [](const Node& one) { return one.layer.traits().is_random; };
  bool draws = is_random(node);
  for (const auto& body : node.bodies) {
    if (!body) continue;
    for_each_graph(*body, [&](const Graph& one) {
      draws = draws || std::any_of(one.nodes.begin(), one.nodes.end(), is_random);
    });
  }
  return draws;
}

// By value: whether it may differ from round to round.
std::vector<bool> find_varying(const Graph& body, std::size_t carried) {
  std::vector<bool> varies(body.values.size());
  for (std::size_t i = 0; i < Loop::first_carried + carried; ++i)
    varies[body.inputs[i].value] = true;
  for (const Node& node : body.nodes) {
    const bool follows =
        draws_random_numbers(node) ||
        std::ranges::any_of(node.inputs, [&](ValueId id) { return id != no_value && varies[id]; });
    for (const ValueId id : node.outputs) varies[id] = follows;
  }
  return varies;
}

// With further outputs for what later rounds need of the first, since outputs keep their memory.
Graph keeping_invariants(Graph body, std::size_t carried) {
  std::vector<bool> needs_no_place = find_varying(body, carried);
  const std::vector<bool> varies = needs_no_place;
  for (const auto* ports : {&body.inputs, &body.outputs}) {
    for (const Port& port : *ports) needs_no_place[port.value] = true;
  }
  for (const Node& node : body.nodes) {
    for (const ValueId id : node.inputs) {
      if (!varies[node.outputs[0]] || id == no_value || needs_no_place[id] || body[id].constant)
        continue;
      needs_no_place[id] = true;
      body.add_output({}, id);
    }
  }
  return body;
}

// By node. Backends add values of their own, which are not kept.
std::vector<bool> find_nodes_that_run_once(const Graph& body, std::size_t carried) {
  std::vector<bool> is_written_again = find_varying(body, carried);
  std::vector<bool> is_kept(body.values.size());
  for (const Port& port : body.outputs) is_kept[port.value] = true;
  std::vector<bool> runs_once(body.nodes.size());
  for (std::size_t index = body.nodes.size(); index-- > 0;) {
    const Node& node = body.nodes[index];
    runs_once[index] =
        std::ranges::none_of(node.outputs, [&](ValueId id) { return is_written_again[id]; });
    for (const ValueId id : node.inputs) {
      if (!runs_once[index] && id != no_value && !is_kept[id]) is_written_again[id] = true;
    }
  }
  return runs_once;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting of loops.
KVANT_SETUP LoopStep::LoopStep(const Node& node, BackendList backends)
    : carried_(node.layer.as<Loop>()->carried), source_(node.bodies[0]) {
  bodies_.push_back(std::make_unique<Program>(keeping_invariants(*source_, carried_), backends));
  runs_once_ = find_nodes_that_run_once(body().graph(), carried_);
  for (std::size_t i = 1 + carried_; i < source_->outputs.size(); ++i)
    stacks_.push_back({.type = {(*source_)[source_->outputs[i].value].dtype}});
}

// With the shapes that a first round would give, or else those that the file declares.
void LoopStep::shape_empty_stacks(std::span<const LiveValue> inputs) {
  Graph graph = *source_;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs[i].value;
    graph.set_shape(id, i < Loop::first_carried ? Shape{} : inputs[i].type->shape);
  }
  try {
    infer_shapes(graph);
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid_argument) throw;
    graph = *source_;  // a body that never runs need not fit
  }
  for (std::size_t i = 0; i < stacks_.size(); ++i) {
    const Port& port = graph.outputs[1 + carried_ + i];
    Ints dims = graph[port.value].has_shape ? graph[port.value].shape.dims() : port.dims;
    std::replace(dims.begin(), dims.end(), dynamic_size, std::int64_t{0});
    stacks_[i].type.shape = stacked_shape(0, dims);
  }
}

LiveValue LoopStep::body_output(std::size_t index) const {
  return body().value(body().graph().outputs[index].value);
}

void LoopStep::push(Stack& stack, const LiveValue& item) const {
  const std::int64_t round = *round_.data<std::int64_t>();
  if (round == 0) stack.item = item.type->shape;
  require(item.type->shape == stack.item, "it stacks ", item.type->shape, " in round ", round,
          ", but ", stack.item, " before");
  if (round >= max_elements / max<std::int64_t>(stack.item.count(), 1)) {
    fail(Fault::limit, "it stacks over ", max_elements, " elements");
  }
  const std::size_t size = item.type->bytes();
  const std::size_t before = size * static_cast<std::size_t>(round);
  std::memcpy(stack.bytes.reserve((round + 1) * static_cast<std::int64_t>(size), before) + before,
              item.data, size);
}

// NOLINTNEXTLINE(misc-no-recursion): the readers bound the nesting of loops.
void LoopStep::run(std::span<const LiveValue> inputs, std::span<double> seconds) {
  const TensorType round_type{DType::int64};
  const TensorType truth_type{DType::boolean};
  const std::vector<Port>& ports = body().graph().inputs;
  body().lend(ports[0].value, {&round_type, round_.data<std::byte>()});
  body().lend(ports[1].value, {&truth_type, truth_.data<std::byte>()});
  for (std::size_t i = Loop::first_carried; i < ports.size(); ++i) {
    if (i < Loop::first_carried + carried_) {
      body().assign(ports[i].value, inputs[i]);
    } else {
      body().lend(ports[i].value, inputs[i]);
    }
  }
  const std::int64_t most =
      inputs[0].type != nullptr ? only_element(inputs[0], "its count of rounds") : INT64_MAX;
  bool goes_on = inputs[1].type == nullptr || only_element(inputs[1], "its condition") != 0;
  std::int64_t& round = *round_.data<std::int64_t>();
  for (round = 0; goes_on && round < most; ++round) {
    const RandomScope random(random_bits(RandomScope::current(), round));
    for (std::size_t node = 0; node < body().graph().nodes.size() && !is_cancelled(); ++node) {
      if (round == 0 || !runs_once_[node]) body().run_node(node, seconds);
    }
    if (is_cancelled()) return;
    goes_on = only_element(body_output(0), "its body's condition") != 0;
    for (std::size_t i = 0; i < carried_; ++i)
      body().assign(ports[Loop::first_carried + i].value, body_output(1 + i));
    for (std::size_t i = 0; i < stacks_.size(); ++i)
      push(stacks_[i], body_output(1 + carried_ + i));
  }
  if (round == 0 && !stacks_.empty()) return shape_empty_stacks(inputs);
  for (Stack& stack : stacks_) stack.type.shape = stacked_shape(round, stack.item.dims());
}

LiveValue LoopStep::result(std::size_t index) const {
  if (index < carried_)
    return body().value(body().graph().inputs[Loop::first_carried + index].value);
  return {&stacks_[index - carried_].type, stacks_[index - carried_].bytes.data()};
}

}  // namespace kvant::core
