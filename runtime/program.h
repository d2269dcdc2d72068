#pragma once

#include "backends/backend.h"
#include "graph/memory_plan.h"
#include "runtime/deferred_steps.h"

namespace kvant::core {

class ControlStep;

// A graph made ready to run: partitioned, optimized, with prepared kernels and one arena.
class Program {
 public:
  // `graph` is lowered, and has all the shapes that do not depend on the data. `backends` must
  // outlive the program. It can run once it is attached.
  Program(Graph graph, BackendList backends);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const Graph& graph() const { return graph_; }
  std::int64_t arena_bytes() const { return plan_.bytes; }
  const Bytes& arena() const { return arena_; }
  // Takes this arena, or a new one if it is too small, and writes nothing to it. Bindings go.
  void attach(const Bytes& arena);
  // Lets go of all memory for values, until it is attached again.
  void detach() noexcept;
  // For its deferred values, from a program that is about to be detached.
  void inherit_memory(Program& earlier) noexcept;
  void zero_ports() const noexcept;

  // Empty for a node that has nothing to do.
  const std::string& kernel_name(std::size_t node) const { return steps_[node].kernel.name; }

  // Null if no layer is deferred.
  const DeferredSteps* deferred() const { return deferred_.get(); }
  bool is_deferred(ValueId id) const { return deferred_ && !graph_[id].has_shape; }
  // A deferred value's last until its node runs again.
  LiveValue value(ValueId id) const {
    return is_deferred(id) ? deferred_->value(id)
                           : LiveValue{&graph_[id], places_[plan_.owner[id]]};
  }
  std::byte* data(ValueId id) const { return value(id).data; }
  // Moves an input or output to the caller's memory, or with null back to the arena.
  void relocate(ValueId id, void* memory);

  std::byte* place_in_arena(ValueId id) const {
    return arena_.data() + plan_.offset[plan_.owner[id]];
  }
  // Whether only this backend's kernels read and write it.
  bool stays_with(ValueId id, std::string_view backend) const;

  // The input that an output is an update of, if the two may lie in one place; or `no_value`.
  ValueId updated_input(std::size_t output) const { return plan_.updated_inputs[output]; }

  // Puts back what the first `nodes` nodes, which have run, wrote over in place.
  void undo(std::size_t nodes) const;

  // For an input: uses the other's memory, or takes a copy. The second is for any value.
  void lend(ValueId id, const LiveValue& source);
  void assign(ValueId id, const LiveValue& source) const;

  // Steps are nodes, in running order, with those of a node's bodies right after it.
  std::size_t step_count() const { return step_count_; }
  void for_each_step(const std::function<void(const Program&, std::size_t node)>& visit) const;

  // Also adds each step's time to its entry, if there are entries.
  void run_node(std::size_t node, std::span<double> seconds = {}) const;

 private:
  struct Step {
    Kernel kernel;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    bool is_deferred = false;
    std::size_t number = 0;  // among all steps
    std::unique_ptr<ControlStep> control;
    mutable std::vector<LiveValue> live;  // its inputs
  };

  void prepare_kernels();
  Step prepare_step(const Node& node, const ValueIds& owner) const;
  void prepare_control(const Node& node, Step& step);
  void point_steps_at_places();
  void run_control(std::size_t node, std::span<double> seconds) const;
  void run_kernel(std::size_t node) const;

  Graph graph_;
  BackendList backends_;
  std::shared_ptr<void> charge_;                  // for the layers
  std::vector<std::optional<Shape>> capacities_;  // by output
  std::vector<Step> steps_;
  std::size_t step_count_ = 0;
  MemoryPlan plan_;
  Bytes arena_;
  std::vector<std::byte*> constants_;  // by value; null for those that only packing reads
  std::vector<std::byte*> places_;     // by owner
  std::unique_ptr<DeferredSteps> deferred_;
};

}  // namespace kvant::core
