#pragma once

#include "backends/backend.h"
#include "graph/memory_plan.h"

namespace kvant::core {

// A graph made ready to run: partitioned, optimized, with prepared kernels and one arena.
class Program {
 public:
  // `graph` is lowered and has all its shapes. `backends` must outlive the program.
  Program(Graph graph, const Backends& backends);

  const Graph& graph() const { return graph_; }
  std::int64_t arena_bytes() const { return plan_.bytes; }
  // Empty for a node that has nothing to do.
  const std::string& kernel_name(std::size_t node) const { return steps_[node].kernel.name; }

  std::byte* data(ValueId id) const { return places_[plan_.owner[id]]; }
  // Moves an input or output to the caller's memory, or with null back to the arena.
  void relocate(ValueId id, void* memory);

  void run_node(std::size_t node) const;

 private:
  struct Step {
    Kernel kernel;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
  };

  void prepare_kernels(const Backends& backends);
  void point_steps_at_places();

  Graph graph_;
  std::vector<Step> steps_;
  MemoryPlan plan_;
  Bytes arena_;
  std::vector<std::byte*> places_;  // by owner
};

}  // namespace kvant::core
