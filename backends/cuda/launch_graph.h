#pragma once

#include "backends/cuda/step.h"

namespace kvant::core::cuda {

// A CUDA graph of kernels that run one after another.
class LaunchGraph {
 public:
  explicit LaunchGraph(const Context& context);

  std::size_t size() const { return nodes_.size(); }
  void append(const Launch& launch, const Addresses& addresses);
  // After the last `append`.
  void instantiate();

  const Addresses& addresses(std::size_t index) const { return nodes_[index].addresses; }
  // Does nothing unless they have changed. If it fails, the kernel keeps those that it had.
  void set_operands(std::size_t index, const Addresses& addresses);
  void start(cudaStream_t stream) const;

 private:
  struct KernelNode {
    Launch launch;
    Addresses addresses;
    cudaGraphNode_t handle = nullptr;
  };

  Context context_;
  std::vector<KernelNode> nodes_;
  std::shared_ptr<std::remove_pointer_t<cudaGraph_t>> graph_;  // owns the nodes' handles
  std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> executable_;
};

}  // namespace kvant::core::cuda
