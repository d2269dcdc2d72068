#include "runtime/loop_runner.h"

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

}  // namespace

LoopRunner::LoopRunner(const Node& node, const Backends& backends)
    : carried_(node.layer.as<Loop>()->carried), body_(*node.body, backends) {
  const Graph& graph = body_.graph();
  for (std::size_t i = 1 + carried_; i < graph.outputs.size(); ++i) {
    Ints declared = graph.outputs[i].dims;
    std::replace(declared.begin(), declared.end(), dynamic_size, std::int64_t{0});
    stacks_.push_back(
        {.type = {graph[graph.outputs[i].value].dtype}, .when_empty = stacked_shape(0, declared)});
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
  const bool has_condition = inputs[1].type != nullptr;
  bool goes_on = !has_condition || only_element(inputs[1], "its condition") != 0;
  std::int64_t& round = *round_.data<std::int64_t>();
  for (round = 0; goes_on && round < most; ++round) {
    for (std::size_t node = 0; node < body_.graph().nodes.size() && !is_cancelled(); ++node)
      body_.run_node(node);
    if (is_cancelled()) return;
    goes_on = !has_condition || only_element(body_output(0), "its body's condition") != 0;
    for (std::size_t i = 0; i < carried_; ++i)
      values.copy_to(ports[Loop::first_carried + i].value, body_output(1 + i));
    for (std::size_t i = 0; i < stacks_.size(); ++i)
      push(stacks_[i], body_output(1 + carried_ + i));
  }
  for (Stack& stack : stacks_)
    stack.type.shape = round > 0 ? stacked_shape(round, stack.item.dims()) : stack.when_empty;
}

LiveValue LoopRunner::result(std::size_t index) const {
  if (index < carried_) return body_.value(body_.graph().inputs[Loop::first_carried + index].value);
  return {&stacks_[index - carried_].type, stacks_[index - carried_].bytes.data()};
}

}  // namespace kvant::core
