#include <cuda_runtime_api.h>
#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "backends/cuda/driver.h"
#include "test/backends/cuda/stand_in/block.h"
#include "test/backends/cuda/stand_in/machine.h"

using kvant::core::stand_in::Grid;
using kvant::core::stand_in::insist;

struct StandInNode {
  std::size_t index = 0;
  std::vector<std::byte> parameters;
  Grid grid;
};

struct StandInContext {
  int device = 0;
  unsigned long long id = 0;                       // 0 while it is not active
  std::map<void*, std::function<void()>> objects;  // with what frees each
};

struct StandInGraph {
  std::deque<StandInNode> nodes;
};

// Work is done as late as it may be: when the host waits for it.
struct StandInStream {
  std::vector<std::function<void()>> queue;
};

namespace {

struct Allocation {
  std::size_t size = 0;
  const StandInContext* context = nullptr;
};

kvant::core::stand_in::Machine machine;
std::mutex runtime_mutex;
std::map<const std::byte*, Allocation> allocations;
std::map<const void*, int> raised_shared_bytes;  // by kernel
// The primary ones come first.
std::deque<StandInContext> contexts = {{0}, {1}};
unsigned long long last_context_id = 0;
pid_t first_process = 0;
thread_local StandInContext* current = nullptr;
thread_local int capture_mode = 0;
bool is_capturing = false;  // whether another thread of the host captures a stream, globally
bool has_ruined_capture = false;

void check_process() {
  if (first_process == 0) first_process = getpid();
  insist(first_process == getpid(), "CUDA is called in the child of a fork");
}

StandInContext* activated(StandInContext* context) {
  if (context->id == 0) context->id = ++last_context_id;
  return context;
}

// As the runtime does, it starts the first GPU's if the thread has none.
StandInContext& context_in_use() {
  return *activated(current = current != nullptr ? current : &contexts.front());
}

void insist_on_context_of(void* object) {
  insist(context_in_use().objects.contains(object),
         "an object is used outside its context, or after it");
}

// For a call that a capture in another thread forbids.
bool ruins_capture() {
  const bool ruins = is_capturing && capture_mode != kvant::core::cuda::Driver::relaxed_capture;
  has_ruined_capture |= ruins;
  return ruins;
}

// Runs one call of the runtime, unless it is the one that is to fail.
template <class Action>
cudaError_t fallible(const Action& action) {
  const std::lock_guard lock(runtime_mutex);
  check_process();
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
    Object* object = *handle = new Object(value);
    context_in_use().objects[object] = [object] { delete object; };
    ++machine.live_objects;
  });
}

cudaError_t destroy_object(void* object) {
  const std::lock_guard lock(runtime_mutex);
  check_process();
  insist_on_context_of(object);
  current->objects.extract(object).mapped()();
  --machine.live_objects;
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
  insist(allocation == nullptr || allocation->context == current,
         "memory of another context is used");
  return allocation != nullptr;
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
      insist(operand == nullptr || is_on_device(operand, 1), "a kernel is given ordinary memory");
      insist(reinterpret_cast<std::uintptr_t>(operand) % kvant::core::cuda::operand_alignment == 0,
             "an operand is misaligned");
    }
    node.grid.parameters = node.parameters.data();
    const bool is_faulty = demangled(node.grid.code->type_name) == machine.faulty_kernel;
    is_faulty ? run_with_fault(node.grid) : run_grid(node.grid);
  }
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  insist_on_context_of(stream);
  stream->queue.push_back(std::move(work));
}

void end_context(void* handle) {
  const std::lock_guard lock(runtime_mutex);
  auto& context = *static_cast<StandInContext*>(handle);
  for (const auto& [object, free] : context.objects) free();
  machine.live_objects -= std::ssize(context.objects);
  context = {context.device};
}

std::set<std::string>& registered_kernels() {
  static std::set<std::string> kernels;
  return kernels;
}

}  // namespace

kvant::core::stand_in::Machine* kvant_stand_in_machine() { return &machine; }
const std::set<std::string>* kvant_stand_in_kernels() { return &registered_kernels(); }

const kvant::core::testing::CudaHost* kvant_stand_in_host() {
  static constexpr kvant::core::testing::CudaHost host{
      [](int device) -> void* {
        return current = activated(&contexts.emplace_back(StandInContext{device}));
      },
      [](void* context) {
        end_context(context);
        if (current == context) current = nullptr;
      },
      []() -> void* { return current; },
      [](void* context) { current = static_cast<StandInContext*>(context); },
      [](int device) { return contexts[device].id != 0; },
      [](int device) { end_context(&contexts[device]); },
      [](const std::function<void()>& work) {
        is_capturing = true;
        work();
        is_capturing = false;
        return !std::exchange(has_ruined_capture, false);
      }};
  return &host;
}

const kvant::core::cuda::Driver& kvant::core::cuda::driver() {
  static constexpr Driver calls{
      [](void** context) { return *context = current, 0; },
      [](void* context) { return current = static_cast<StandInContext*>(context), 0; },
      [](void* context, unsigned long long* id) {
        const std::lock_guard lock(runtime_mutex);
        check_process();
        *id = static_cast<StandInContext*>(context)->id;
        return *id == 0 || machine.has_shut_down ? 1 : 0;
      },
      [](int* mode) { return std::swap(*mode, capture_mode), 0; }};
  return calls;
}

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
  return fallible([&] { *ordinal = current != nullptr ? current->device : 0; });
}

cudaError_t cudaSetDevice(int ordinal) {
  return fallible([&] { current = activated(&contexts[ordinal]); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*ordinal*/) {
  return fallible([&] {
    *properties = {"stand-in", machine.architecture / 10, machine.architecture % 10,
                   machine.multiprocessors, machine.integrated ? 1 : 0};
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
  return fallible([&] {
    if (ruins_capture()) return cudaErrorLaunchFailure;
    if (static_cast<std::int64_t>(size) > machine.free_bytes ||
        posix_memalign(start, 256, size) != 0)
      return cudaErrorMemoryAllocation;
    auto* memory =
        static_cast<std::byte*>(std::memset(*start, kvant::core::stand_in::garbage, size));
    allocations[memory] = {size, &context_in_use()};
    current->objects[memory] = [memory, size] {
      allocations.erase(memory);
      machine.free_bytes += static_cast<std::int64_t>(size);
      std::free(memory);
    };
    machine.free_bytes -= static_cast<std::int64_t>(size);
    ++machine.live_objects;
    return cudaSuccess;
  });
}

cudaError_t cudaFree(void* start) {
  if (start == nullptr) return cudaSuccess;
  return is_capturing && ruins_capture() ? cudaErrorLaunchFailure : destroy_object(start);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return fallible([&] {
    const Allocation* allocation = allocation_of(address, 1);
    *attributes = {};
    if (allocation != nullptr) *attributes = {cudaMemoryTypeDevice, allocation->context->device};
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return create_object(stream, {});
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  insist(stream->queue.empty(), "nothing waited for a stream's work");
  return destroy_object(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const cudaError_t status = fallible([&] {
    insist_on_context_of(stream);
    if (ruins_capture()) return cudaErrorLaunchFailure;
    for (const auto& work : stream->queue) work();
    return cudaSuccess;
  });
  stream->queue.clear();
  return status;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return fallible([&] {
    const bool uploads = is_on_device(to, size) && !is_on_device(from, size);
    const bool downloads = !is_on_device(to, size) && is_on_device(from, size);
    insist(kind == cudaMemcpyDefault || (kind == cudaMemcpyHostToDevice ? uploads : downloads),
           "a copy's memory is not of the kinds that it names");
    if (uploads || downloads)
      (uploads ? machine.bytes_to_device : machine.bytes_to_host) +=
          static_cast<std::int64_t>(size);
    enqueue(stream, [=] { std::memcpy(to, from, size); });
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  return fallible([&] {
    insist(is_on_device(to, size), "ordinary memory is cleared");
    enqueue(stream, [=] { std::memset(to, value, size); });
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return fallible([&] {
    StandInGraph graph;
    set_node(graph.nodes.emplace_back(), {const_cast<void*>(kernel), blocks, threads,
                                          static_cast<unsigned>(shared_bytes), arguments});
    machine.kernels.push_back(demangled(graph.nodes[0].grid.code->type_name));
    enqueue(stream, [graph]() mutable { run_nodes(graph); });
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
    insist_on_context_of(executable);
    ++machine.graph_launches;
    enqueue(stream, [executable] { run_nodes(*executable); });
  });
}
