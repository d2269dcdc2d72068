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
    std::int64_t offset = 0;  // of its place on the device, if the host has it
    void* address = nullptr;  // during this run
    bool is_staged = true;    // or else the caller's memory is on the device
  };
  // Which boundary, or -1, each operand of a kernel is.
  struct BoundaryUse {
    std::size_t kernel = 0;
    std::vector<int> boundaries;
  };

  void plan_steps(Graph& layers, WeightCache& weights);
  void build_graph(const Graph& layers, const MemoryPlan& plan);
  void follow_buffers(const Buffers& buffers);
  void enqueue(const Buffers& buffers);

  const Device& device_;
  std::vector<Step> steps_;  // by node
  Bytes arena_;
  // The arena's end, for caches. It is needed only if they are not bound to device memory.
  Bytes caches_;
  std::int64_t cache_bytes_ = 0;
  Bytes fault_;
  std::string fault_message_;
  std::int32_t fault_seen_ = 0;
  std::size_t input_count_;
  std::vector<Boundary> boundaries_;  // the inputs, then the outputs
  std::vector<BoundaryUse> boundary_uses_;
  LaunchGraph graph_;
};

}  // namespace kvant::core::cuda
