#include "backends/cuda/device.h"

#include "backends/cuda/kernels/gemm.h"
#include "base/error.h"

namespace kvant::core::cuda {
namespace {

constexpr std::string_view install_driver = "install JetPack on a Jetson, or else NVIDIA's driver";

std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

// The runtime remembers a failure until it is asked for it.
const char* take_failure(cudaError_t status) {
  cudaGetLastError();
  return cudaGetErrorString(status);
}

void check_start(cudaError_t status) {
  if (status == cudaSuccess) return;
  fail(Fault::unavailable, "CUDA cannot start: ", take_failure(status),
       "; check the driver with nvidia-smi, and that this user may open the GPU's device files");
}

void check_driver_and_device() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    cudaGetLastError();
    fail(Fault::unavailable, "there is no NVIDIA driver (libcuda.so.1); ", install_driver);
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    fail(Fault::unavailable, "the NVIDIA driver is too old: it has CUDA ", version_text(driver),
         " and the module needs ", version_text(CUDART_VERSION),
         "; install a newer driver or JetPack, or build the module with this machine's toolkit");
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    fail(Fault::unavailable,
         "the NVIDIA driver finds no GPU; install one, or check CUDA_VISIBLE_DEVICES and that "
         "this user or container may open it");
  }
  check_start(status);
}

void check_allocation(cudaError_t status, std::int64_t size, std::string_view kind) {
  if (status != cudaErrorMemoryAllocation) return check(status, "allocate memory");
  cudaGetLastError();
  fail(Fault::device, "the GPU is out of memory: ", size, " more bytes of ", kind,
       " memory are needed; free some, or use the cpu backend");
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  fail(Fault::device, "the GPU failed to ", action, ": ", take_failure(status));
}

Device::Scope::Scope(const Device& device) {
  int current = 0;
  check(cudaGetDevice(&current), "be selected");
  if (current == device.ordinal_) return;
  check(cudaSetDevice(device.ordinal_), "be selected");
  host_choice_ = current;
}

Device::Scope::~Scope() {
  if (host_choice_ >= 0) cudaSetDevice(host_choice_);
}

Device::Device(int most_multiprocessors) {
  check_driver_and_device();
  check_start(cudaGetDevice(&ordinal_));
  check_start(cudaGetDeviceProperties(&properties_, ordinal_));
  properties_.multiProcessorCount = min(properties_.multiProcessorCount, most_multiprocessors);
  cudaFuncAttributes code{};
  const cudaError_t status = cudaFuncGetAttributes(&code, kernel_handle<SmallTiles>());
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorUnsupportedPtxVersion) {
    cudaGetLastError();
    fail(Fault::unavailable, "the module has no code for ", description(),
         "; build it with -Dgpu_targets=", properties_.major, properties_.minor);
  }
  check_start(status);
  // What the code was compiled for decides, since a new GPU can run an old one's PTX.
  has_tensor_cores_ = code.ptxVersion >= 80;
  has_warpgroups_ = code.ptxVersion == 90;
  if (has_warpgroups_) {
    check_start(cudaFuncSetAttribute(kernel_handle<WarpgroupGemm>(),
                                     cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     WarpgroupGemm::stages * WarpgroupGemm::stage_bytes));
  }
  check_start(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
}

Device::~Device() { cudaStreamDestroy(stream_); }

std::string Device::description() const {
  return text(printable(properties_.name), ", sm_", properties_.major, properties_.minor,
              properties_.integrated != 0 ? ", integrated" : "");
}

Bytes Device::allocate(std::int64_t size) {
  if (size > max_bytes) {
    fail(Fault::limit, size, " bytes are needed in one piece; the limit is ", max_bytes);
  }
  void* start = nullptr;
  if (size > 0) check_allocation(cudaMalloc(&start, size), size, "device");
  return {{static_cast<std::byte*>(start), cudaFree}, static_cast<std::size_t>(size)};
}

Bytes Device::upload(const void* data, std::size_t size) const {
  Bytes copy = allocate(static_cast<std::int64_t>(size));
  check(cudaMemcpyAsync(copy.data(), data, size, cudaMemcpyHostToDevice, stream_), "take weights");
  check(cudaStreamSynchronize(stream_), "take weights");
  return copy;
}

Bytes Device::allocate_pinned(std::int64_t size) {
  const std::size_t padded = static_cast<std::size_t>(size) + read_slack;
  void* start = nullptr;
  check_allocation(cudaHostAlloc(&start, padded, cudaHostAllocMapped), size, "pinned");
  Bytes bytes({static_cast<std::byte*>(start), cudaFreeHost}, static_cast<std::size_t>(size));
  std::memset(start, 0, padded);
  // Across a bus, kernels that read their input many times are better served by a copy.
  if (properties_.integrated != 0 && properties_.canMapHostMemory != 0) {
    void* on_device = nullptr;
    check(cudaHostGetDevicePointer(&on_device, start, 0), "map memory");
    std::erase_if(mappings_, [](const Mapping& mapping) { return mapping.life.expired(); });
    mappings_.push_back({bytes.watch(), reinterpret_cast<std::uintptr_t>(start), bytes.size(),
                         static_cast<std::byte*>(on_device)});
  }
  return bytes;
}

void* Device::mapped(const void* host) const {
  for (const Mapping& mapping : mappings_) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(host) - mapping.host;
    if (offset < mapping.size && offset % operand_alignment == 0 && !mapping.life.expired()) {
      return mapping.device + offset;
    }
  }
  return nullptr;
}

}  // namespace kvant::core::cuda
