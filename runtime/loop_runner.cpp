#include "runtime/loop_runner.h"

#include "graph/shape_inference.h"
#include "layers/control/loop.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

std::int64_t only_element(const LiveValue& value, std::string_view what) {
  require(value.type->count() == 1, what, " is ", *value.type, "; expected one element");
  return load_integer(value.type->dtype, value.data, 0);
}

Shape stacked_shape(std::int64_t rounds, Ints item) {
  item.insert(item.begin(), rounds);
  return item;
}

// By value: whether it may differ from round to round.
std::vector<bool> find_varying(const Graph& body, std::size_t carried) {
  std::vector<bool> varies(body.values.size());
  for (std::size_t i = 0; i < Loop::first_carried + carried; ++i)
    varies[body.inputs[i].value] = true;
  const auto is_varying = [&](ValueId id) { return id != no_value && varies[id]; };
  for (const Node& node : body.nodes) {
    const bool follows = std::ranges::any_of(node.inputs, is_varying) ||
                         std::ranges::any_of(node.guards, is_varying);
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
    if (!varies[node.outputs[0]]) continue;
    for (const ValueIds* list : {&node.guards, &node.inputs}) {
      for (const ValueId id : *list) {
        if (id == no_value || needs_no_place[id] || body[id].constant) continue;
        needs_no_place[id] = true;
        body.add_output({}, id);
      }
    }
  }
  return body;
}

}  // namespace

LoopRunner::LoopRunner(const Node& node, BackendList backends)
    : carried_(node.layer.as<Loop>()->carried),
      source_(node.body),
      body_(keeping_invariants(*source_, carried_), backends) {
  const std::vector<bool> varies = find_varying(body_.graph(), carried_);
  for (const Node& inner : body_.graph().nodes) is_invariant_.push_back(!varies[inner.outputs[0]]);
  for (std::size_t i = 1 + carried_; i < source_->outputs.size(); ++i)
    stacks_.push_back({.type = {(*source_)[source_->outputs[i].value].dtype}});
}

// With the shapes that a first round would give, or else those that the file declares.
void LoopRunner::shape_empty_stacks(std::span<const LiveValue> inputs) {
  Graph body = *source_;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = body.inputs[i].value;
    if (i < Loop::first_carried) {
      body.set_shape(id, {});
    } else if (inputs[i].type != nullptr) {
      body.set_shape(id, inputs[i].type->shape);
    }
  }
  try {
    infer_shapes(body);
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid_argument) throw;
    body = *source_;  // a body that never runs need not fit
  }
  for (std::size_t i = 0; i < stacks_.size(); ++i) {
    const Port& port = body.outputs[1 + carried_ + i];
    Ints dims = body[port.value].has_shape ? body[port.value].shape.dims() : port.dims;
    std::replace(dims.begin(), dims.end(), dynamic_size, std::int64_t{0});
    stacks_[i].type.shape = stacked_shape(0, dims);
  }
}

LiveValue LoopRunner::body_output(std::size_t index) const {
  const LiveValue value = body_.value(body_.graph().outputs[index].value);
  require(value.type != nullptr, "its body gives a value of a branch that was not taken");
  return value;
}

void LoopRunner::push(Stack& stack, const LiveValue& item) const {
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
void LoopRunner::run(std::span<const LiveValue> inputs) {
  const TensorType round_type{DType::int64};
  const TensorType truth_type{DType::boolean};
  const std::vector<Port>& ports = body_.graph().inputs;
  DeferredSteps& values = body_.deferred_steps();
  values.lend_to(ports[0].value, {&round_type, round_.data<std::byte>()});
  values.lend_to(ports[1].value, {&truth_type, truth_.data<std::byte>()});
  for (std::size_t i = Loop::first_carried; i < ports.size(); ++i) {
    if (i < Loop::first_carried + carried_) {
      values.copy_to(ports[i].value, inputs[i]);
    } else {
      values.lend_to(ports[i].value, inputs[i]);
    }
  }
  const std::int64_t most =
      inputs[0].type != nullptr ? only_element(inputs[0], "its count of rounds") : INT64_MAX;
  bool goes_on = inputs[1].type == nullptr || only_element(inputs[1], "its condition") != 0;
  std::int64_t& round = *round_.data<std::int64_t>();
  for (round = 0; goes_on && round < most; ++round) {
    for (std::size_t node = 0; node < body_.graph().nodes.size() && !is_cancelled(); ++node) {
      if (round == 0 || !is_invariant_[node]) body_.run_node(node);
    }
    if (is_cancelled()) return;
    goes_on = only_element(body_output(0), "its body's condition") != 0;
    for (std::size_t i = 0; i < carried_; ++i)
      values.copy_to(ports[Loop::first_carried + i].value, body_output(1 + i));
    for (std::size_t i = 0; i < stacks_.size(); ++i)
      push(stacks_[i], body_output(1 + carried_ + i));
  }
  if (round == 0 && !stacks_.empty()) return shape_empty_stacks(inputs);
  for (Stack& stack : stacks_) stack.type.shape = stacked_shape(round, stack.item.dims());
}

LiveValue LoopRunner::result(std::size_t index) const {
  if (index < carried_) return body_.value(body_.graph().inputs[Loop::first_carried + index].value);
  return {&stacks_[index - carried_].type, stacks_[index - carried_].bytes.data()};
}

}  // namespace kvant::core
