#include "backends/cuda/device.h"

#include "backends/cuda/kernels/frames.h"
#include "backends/cuda/kernels/gemm.h"
#include "base/error.h"

namespace kvant::core::cuda {

static_assert(device_alignment == operand_alignment);

Device::Device(int most_multiprocessors) {
  const Context::Scope scope(context_);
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
  cudaStream_t made = nullptr;
  check_start(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  stream_ = context_.own(made, cudaStreamDestroy);
}

std::string Device::description() const {
  return text(printable(properties_.name), ", sm_", properties_.major, properties_.minor,
              properties_.integrated != 0 ? ", integrated" : "");
}

Bytes Device::allocate(std::int64_t size) const {
  if (size > max_bytes) {
    fail(Fault::limit, size, " bytes are needed in one piece; the limit is ", max_bytes);
  }
  void* start = nullptr;
  const cudaError_t status = size > 0 ? cudaMalloc(&start, size) : cudaSuccess;
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(Fault::device, "the GPU is out of memory: ", size,
         " more bytes are needed; free some, or use the cpu backend");
  }
  check(status, "allocate memory");
  return {context_.own(static_cast<std::byte*>(start), cudaFree), static_cast<std::size_t>(size)};
}

void Device::finish(cudaError_t started, std::string_view action) const {
  const cudaError_t ended = cudaStreamSynchronize(stream());
  check(started != cudaSuccess ? started : ended, action);
}

Bytes Device::upload(const void* data, std::size_t size) const {
  Bytes made = allocate(static_cast<std::int64_t>(size));
  finish(cudaMemcpyAsync(made.data(), data, size, cudaMemcpyHostToDevice, stream()),
         "take weights");
  return made;
}

bool Device::holds(const void* address) const {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "tell where memory lies");
  return (attributes.type == cudaMemoryTypeDevice && attributes.device == ordinal_) ||
         attributes.type == cudaMemoryTypeManaged;
}

Bytes Device::allocate_buffer(std::int64_t bytes) const {
  const Context::Scope scope(context_);
  const Bytes made = allocate(min(bytes, max_bytes) + std::int64_t{read_slack});
  finish(cudaMemsetAsync(made.data(), 0, made.size(), stream()), "clear memory");
  return made.slice(0, bytes);
}

void Device::check_buffer(const void* start, std::size_t bytes) const {
  const Context::Scope scope(context_);
  require(
      holds(start) && holds(static_cast<const std::byte*>(start) + max<std::size_t>(bytes, 1) - 1),
      "the buffer is not in the memory of ", description());
}

void Device::copy(void* to, const void* from, std::size_t bytes) const {
  const Context::Scope scope(context_);
  if (bytes > 0)
    finish(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "copy memory");
}

void Device::resample(const FramePlan& plan, void* tensor, std::size_t offset) const {
  const Context::Scope scope(context_);
  ResampleFrame kernel{
      {static_cast<std::uint32_t>(plan.width * plan.height)}, plan, offset, is_float(plan.dtype)};
  Addresses addresses{{tensor}};
  void* arguments[] = {&kernel, &addresses};
  const unsigned blocks = (kernel.count + ResampleFrame::threads - 1) / ResampleFrame::threads;
  finish(cudaLaunchKernel(kernel_handle<ResampleFrame>(), {blocks, 1, 1},
                          {ResampleFrame::threads, 1, 1}, arguments, 0, stream()),
         "convert a frame");
}

}  // namespace kvant::core::cuda
