#pragma once

#include "backends/backend.h"
#include "runtime/growing_bytes.h"

// The nodes whose shapes depend on the data, and all that follow them, are *deferred*. Each infers
// its shapes when its turn comes, and keeps its kernel until an input's shape changes, or the value
// of an input that it needed for them. Their values lie outside the arena, in slots that only grow,
// and which values share whose lives do not overlap.
namespace kvant::core {

class Program;

// A value in the middle of a run.
struct LiveValue {
  const TensorType* type = nullptr;  // null if it is left out, or has not been computed yet
  std::byte* data = nullptr;
};

class DeferredSteps {
 public:
  static constexpr std::string_view backend_name = "deferred";

  // Both must outlive it.
  DeferredSteps(const Program& program, BackendList backends);
  ~DeferredSteps() = default;
  DeferredSteps(const DeferredSteps&) = delete;
  DeferredSteps& operator=(const DeferredSteps&) = delete;

  // These are for values that have no shape in the graph.
  LiveValue value(ValueId id) const;
  std::byte* make_room(ValueId id, const Shape& shape);
  void lend_to(ValueId id, const LiveValue& source);

  void run(std::size_t node);
  // Takes over the slots of steps that will not run again, since fresh pages are slow to get.
  void inherit_memory(DeferredSteps& earlier) noexcept;

  // What a node last ran on, and with which kernel. Nothing and "" until it has run.
  const std::optional<Operands>& last_operands(std::size_t node) const {
    return steps_[node].given;
  }
  const std::string& kernel_name(std::size_t node) const { return steps_[node].kernel.name; }

 private:
  struct Place {
    TensorType type;
    bool is_present = false;
    std::size_t slot = 0;
    std::byte* lent = nullptr;
  };
  struct Step {
    std::vector<bool> needs_value;  // by input
    std::optional<Operands> given;  // what `kernel` was prepared for
    std::vector<Operand> results;
    Kernel kernel;
    std::vector<LiveValue> live;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };

  void assign_slots();
  static bool is_prepared(const Step& step);
  void prepare(const Node& node, Step& step);

  const Program& program_;
  BackendList backends_;
  std::vector<Place> places_;  // by value
  std::vector<Step> steps_;    // by node
  std::vector<GrowingBytes> slots_;
  GrowingBytes scratch_;
};

}  // namespace kvant::core
