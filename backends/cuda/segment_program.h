#pragma once

#include "backends/cuda/launch_graph.h"
#include "graph/memory_plan.h"

namespace kvant::core::cuda {

// A segment made ready to run: its weights on the device, an arena there, and one CUDA graph.
class SegmentProgram {
 public:
  // `device` must outlive the program.
  SegmentProgram(Graph layers, const Device& device, WeightCache& weights);

  std::size_t kernel_count() const { return graph_.size(); }
  // Returns when the outputs are in `buffers`.
  void run(const Buffers& buffers);

 private:
  // An input or output of the segment.
  struct Boundary {
    std::size_t bytes = 0;
    std::byte* staging = nullptr;  // its place in the device's arena
    void* address = nullptr;       // during this run: that, or the host's own memory
  };
  // Which boundary, or -1, each operand of a kernel is.
  struct BoundaryUse {
    std::size_t kernel = 0;
    std::vector<int> boundaries;
  };

  void plan_steps(Graph& layers, WeightCache& weights);
  void build_graph(const Graph& layers, const MemoryPlan& plan);
  void follow_buffers(const Buffers& buffers);
  void enqueue(const Buffers& buffers) const;

  const Device& device_;
  std::vector<Step> steps_;  // by node
  Bytes arena_;
  std::size_t input_count_;
  std::vector<Boundary> boundaries_;  // the inputs, then the outputs
  std::vector<BoundaryUse> boundary_uses_;
  LaunchGraph graph_;
};

}  // namespace kvant::core::cuda
