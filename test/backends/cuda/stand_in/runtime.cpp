#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "test/backends/cuda/stand_in/block.h"
#include "test/backends/cuda/stand_in/machine.h"

using kvant::core::stand_in::Grid;
using kvant::core::stand_in::insist;

struct StandInNode {
  std::size_t index = 0;
  std::vector<std::byte> parameters;
  Grid grid;
};

struct StandInGraph {
  std::deque<StandInNode> nodes;
};

// Work is done as late as it may be: when the host waits for it.
struct StandInStream {
  struct Work {
    StandInGraph* graph = nullptr;  // or else a copy
    void* to = nullptr;
    const void* from = nullptr;
    std::size_t size = 0;
  };

  int device = 0;
  std::vector<Work> queue;
};

namespace {

struct Allocation {
  std::size_t size = 0;
  bool on_device = false;
};

kvant::core::stand_in::Machine machine;
std::mutex runtime_mutex;
std::map<const std::byte*, Allocation> allocations;
std::map<const void*, int> raised_shared_bytes;  // by kernel

// Runs one call of the runtime, unless it is the one that is to fail.
template <class Action>
cudaError_t fallible(const Action& action) {
  const std::lock_guard lock(runtime_mutex);
  if (machine.calls_before_failure-- == 0 || machine.has_shut_down) return cudaErrorLaunchFailure;
  if constexpr (std::is_void_v<decltype(action())>) {
    action();
    return cudaSuccess;
  } else {
    return action();
  }
}

template <class Object>
cudaError_t create_object(Object** handle, const Object& value) {
  return fallible([&] {
    *handle = new Object(value);
    ++machine.live_objects;
  });
}

template <class Object>
cudaError_t destroy_object(Object* object) {
  const std::lock_guard lock(runtime_mutex);
  delete object;
  --machine.live_objects;
  return cudaSuccess;
}

cudaError_t allocate_memory(void** start, std::size_t size, bool on_device) {
  return fallible([&] {
    if (static_cast<std::int64_t>(size) > machine.free_bytes ||
        posix_memalign(start, 256, size) != 0) {
      return cudaErrorMemoryAllocation;
    }
    std::memset(*start, kvant::core::stand_in::garbage, size);
    allocations[static_cast<std::byte*>(*start)] = {size, on_device};
    machine.free_bytes -= static_cast<std::int64_t>(size);
    ++machine.live_objects;
    return cudaSuccess;
  });
}

cudaError_t free_memory(void* start, bool on_device) {
  if (start == nullptr) return cudaSuccess;
  const std::lock_guard lock(runtime_mutex);
  const auto entry = allocations.extract(static_cast<std::byte*>(start));
  insist(entry && entry.mapped().on_device == on_device,
         "memory is freed that was not allocated so");
  machine.free_bytes += static_cast<std::int64_t>(entry.mapped().size);
  --machine.live_objects;
  std::free(start);
  return cudaSuccess;
}

// The allocation that holds these bytes, or null for ordinary memory.
const Allocation* allocation_of(const void* address, std::size_t size) {
  const auto* first = static_cast<const std::byte*>(address);
  auto after = allocations.upper_bound(first);
  if (after == allocations.begin()) return nullptr;
  --after;
  return first + size <= after->first + after->second.size ? &after->second : nullptr;
}

bool is_on_device(const void* address, std::size_t size) {
  const Allocation* allocation = allocation_of(address, size);
  return allocation != nullptr && allocation->on_device;
}

void set_node(StandInNode& node, const cudaKernelNodeParams& launch) {
  const auto* code = static_cast<const kvant::core::stand_in::KernelCode*>(launch.func);
  const auto* parameters = static_cast<const std::byte*>(launch.kernelParams[0]);
  insist(code->parameter_bytes + sizeof(kvant::core::cuda::Addresses) <= 4096,
         "a kernel's parameters are too large");
  node.parameters.assign(parameters, parameters + code->parameter_bytes);
  node.grid = {
      .code = code,
      .addresses = *static_cast<const kvant::core::cuda::Addresses*>(launch.kernelParams[1]),
      .blocks = launch.gridDim.x,
      .threads = launch.blockDim.x,
      .shared_bytes = launch.sharedMemBytes,
      .most_shared_bytes = static_cast<std::uint32_t>(
          std::max(kvant::core::cuda::default_shared_bytes, raised_shared_bytes[code]))};
}

std::string demangled(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return plain.get();
}

// Flips the lowest bit of the first byte that the kernel changes.
void run_with_fault(const Grid& grid) {
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> before;
  for (void* operand : grid.addresses.at) {
    if (operand == nullptr) continue;
    auto* first = static_cast<std::byte*>(operand);
    const auto& [start, allocation] = *std::prev(allocations.upper_bound(first));
    before.emplace_back(first, std::vector(first, first + (start + allocation.size - first)));
  }
  run_grid(grid);
  for (const auto& [first, bytes] : before) {
    const auto [old, changed] = std::mismatch(bytes.begin(), bytes.end(), first);
    if (old == bytes.end()) continue;
    *changed ^= std::byte{1};
    return;
  }
}

void run_nodes(StandInGraph& graph) {
  for (StandInNode& node : graph.nodes) {
    for (const void* operand : node.grid.addresses.at) {
      insist(operand == nullptr || allocation_of(operand, 1) != nullptr,
             "a kernel is given ordinary memory");
      insist(reinterpret_cast<std::uintptr_t>(operand) % kvant::core::cuda::operand_alignment == 0,
             "an operand is misaligned");
    }
    node.grid.parameters = node.parameters.data();
    const bool is_faulty = demangled(node.grid.code->type_name) == machine.faulty_kernel;
    is_faulty ? run_with_fault(node.grid) : run_grid(node.grid);
  }
}

std::set<std::string>& registered_kernels() {
  static std::set<std::string> kernels;
  return kernels;
}

}  // namespace

kvant::core::stand_in::Machine* kvant_stand_in_machine() { return &machine; }
const std::set<std::string>* kvant_stand_in_kernels() { return &registered_kernels(); }

bool kvant::core::stand_in::register_kernel(const char* type_name) {
  registered_kernels().insert(demangled(type_name));
  return true;
}

const char* cudaGetErrorString(cudaError_t /*status*/) { return "an injected failure"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  return fallible([&] { *version = machine.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return fallible([&] {
    *count = machine.devices;
    if (machine.driver_version / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
    return machine.devices == 0 ? cudaErrorNoDevice : cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* ordinal) {
  return fallible([&] { *ordinal = machine.selected_device; });
}

cudaError_t cudaSetDevice(int ordinal) {
  return fallible([&] { machine.selected_device = ordinal; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*ordinal*/) {
  return fallible([&] {
    *properties = {"stand-in",
                   machine.architecture / 10,
                   machine.architecture % 10,
                   machine.multiprocessors,
                   machine.integrated ? 1 : 0,
                   1};
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return fallible([&] {
    attributes->ptxVersion = machine.code_architecture;
    return machine.code_architecture == 0 ? cudaErrorNoKernelImageForDevice : cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute /*attribute*/, int value) {
  return fallible([&] { raised_shared_bytes[kernel] = value; });
}

cudaError_t cudaMalloc(void** start, std::size_t size) {
  return allocate_memory(start, size, true);
}
cudaError_t cudaFree(void* start) { return free_memory(start, true); }
cudaError_t cudaHostAlloc(void** start, std::size_t size, unsigned /*flags*/) {
  return allocate_memory(start, size, false);
}
cudaError_t cudaFreeHost(void* start) { return free_memory(start, false); }

cudaError_t cudaHostGetDevicePointer(void** on_device, void* start, unsigned /*flags*/) {
  return fallible([&] { *on_device = start; });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return create_object(stream, {machine.selected_device});
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  insist(stream->queue.empty(), "nothing waited for a stream's work");
  return destroy_object(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const cudaError_t status = fallible([&] {
    for (const StandInStream::Work& work : stream->queue) {
      if (work.graph != nullptr) {
        run_nodes(*work.graph);
      } else {
        std::memcpy(work.to, work.from, work.size);
      }
    }
  });
  stream->queue.clear();
  return status;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return fallible([&] {
    const bool uploads = kind == cudaMemcpyHostToDevice;
    insist(is_on_device(to, size) == uploads && is_on_device(from, size) != uploads,
           "a copy's memory is not of the kinds that it names");
    (uploads ? machine.bytes_to_device : machine.bytes_to_host) += static_cast<std::int64_t>(size);
    stream->queue.push_back({nullptr, to, from, size});
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  return create_object(graph, {});
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_object(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy_object(executable); }

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies,
                                   std::size_t dependency_count,
                                   const cudaKernelNodeParams* parameters) {
  return fallible([&] {
    insist(graph->nodes.empty() ? dependency_count == 0
                                : dependency_count == 1 && *dependencies == &graph->nodes.back(),
           "a kernel does not wait for the one before");
    *node = &graph->nodes.emplace_back(StandInNode{graph->nodes.size()});
    set_node(**node, *parameters);
    machine.kernels.push_back(demangled((*node)->grid.code->type_name));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return create_object(executable, *graph);
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* parameters) {
  return fallible([&] { set_node(executable->nodes[node->index], *parameters); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return fallible([&] {
    insist(stream->device == machine.selected_device,
           "a graph is launched while another device is selected");
    ++machine.graph_launches;
    stream->queue.push_back({executable});
  });
}
