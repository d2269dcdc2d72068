#include "backends/cuda/launch_graph.h"

namespace kvant::core::cuda {
namespace {

// Calls `use(description of the node)`. CUDA copies the arguments during that call.
template <class Use>
cudaError_t with_node_parameters(const Launch& launch, Addresses addresses, const Use& use) {
  void* arguments[] = {launch.parameters.get(), &addresses};
  cudaKernelNodeParams parameters{};
  parameters.func = const_cast<void*>(launch.kernel);
  parameters.gridDim = {launch.blocks, 1, 1};
  parameters.blockDim = {launch.threads, 1, 1};
  parameters.sharedMemBytes = launch.shared_bytes;
  parameters.kernelParams = arguments;
  return use(&parameters);
}

}  // namespace

LaunchGraph::LaunchGraph(const Context& context) : context_(context) {
  cudaGraph_t graph = nullptr;
  check(cudaGraphCreate(&graph, 0), "create a graph");
  graph_ = context_.own(graph, cudaGraphDestroy);
}

void LaunchGraph::append(const Launch& launch, const Addresses& addresses) {
  const cudaGraphNode_t* previous = nodes_.empty() ? nullptr : &nodes_.back().handle;
  cudaGraphNode_t handle = nullptr;
  const auto add = [&](const cudaKernelNodeParams* parameters) {
    return cudaGraphAddKernelNode(&handle, graph_.get(), previous, previous != nullptr ? 1 : 0,
                                  parameters);
  };
  check(with_node_parameters(launch, addresses, add), "add a kernel to a graph");
  nodes_.push_back({launch, addresses, handle});
}

void LaunchGraph::instantiate() {
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph_.get(), 0), "prepare a graph");
  executable_ = context_.own(executable, cudaGraphExecDestroy);
}

void LaunchGraph::set_operands(std::size_t index, const Addresses& addresses) {
  KernelNode& node = nodes_[index];
  if (node.addresses == addresses) return;
  const auto update = [&](const cudaKernelNodeParams* parameters) {
    return cudaGraphExecKernelNodeSetParams(executable_.get(), node.handle, parameters);
  };
  check(with_node_parameters(node.launch, addresses, update), "point a kernel at other memory");
  node.addresses = addresses;
}

void LaunchGraph::start(cudaStream_t stream) const {
  check(cudaGraphLaunch(executable_.get(), stream), "launch the layers");
}

}  // namespace kvant::core::cuda
