#include "runtime/control_step.h"

#include "graph/subgraph.h"
#include "layers/control/if.h"
#include "runtime/loop_step.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// NOLINTBEGIN(misc-no-recursion): the readers bound the nesting.
class BranchStep final : public ControlStep {
 public:
  BranchStep(const Node& node, BackendList backends) : node_(node) {
    for (const auto& body : node.bodies) {
      if (body) bodies_.push_back(std::make_unique<Program>(*body, backends));
    }
  }

  void run(std::span<const LiveValue> inputs, std::span<double> seconds) override {
    const std::size_t index = only_element(inputs[0], "its condition") != 0 ? 0 : 1;
    if (!node_.bodies[index]) {
      fail(Fault::invalid_argument,
           "the input takes a branch that cannot run: ", printable(node_.layer.as<If>()->failure));
    }
    taken_ = (index == 0 ? bodies_.front() : bodies_.back()).get();
    const std::vector<Port>& ports = taken_->graph().inputs;
    const std::size_t first = first_body_input(node_, index);
    for (std::size_t i = 0; i < ports.size(); ++i) taken_->lend(ports[i].value, inputs[first + i]);
    if (taken_ != bodies_[0].get() && !seconds.empty())
      seconds = seconds.subspan(bodies_[0]->step_count());
    for (std::size_t node = 0; node < taken_->graph().nodes.size() && !is_cancelled(); ++node)
      taken_->run_node(node, seconds);
  }

  LiveValue result(std::size_t index) const override {
    return taken_->value(taken_->graph().outputs[index].value);
  }

 private:
  const Node& node_;
  Program* taken_ = nullptr;
};

}  // namespace

std::unique_ptr<ControlStep> ControlStep::make(const Node& node, BackendList backends) {
  if (node.layer.as<If>() != nullptr) return std::make_unique<BranchStep>(node, backends);
  return std::make_unique<LoopStep>(node, backends);
}
// NOLINTEND(misc-no-recursion)

std::int64_t ControlStep::only_element(const LiveValue& value, std::string_view what) {
  require(value.type->count() == 1, what, " is ", *value.type, "; expected one element");
  return load_integer(value.type->dtype, value.data, 0);
}

}  // namespace kvant::core
