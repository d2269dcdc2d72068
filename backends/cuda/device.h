#pragma once

#include <string>

#include "backends/cuda/context.h"
#include "backends/device_memory.h"

namespace kvant::core::cuda {

// The creating thread's context, and a stream of one runner's own in it. All but the calls of
// `DeviceMemory` need a `Context::Scope`.
class Device final : public DeviceMemory {
 public:
  explicit Device(int most_multiprocessors);

  std::string description() const;
  const Context& context() const { return context_; }
  int multiprocessors() const { return properties_.multiProcessorCount; }
  bool has_tensor_cores() const { return has_tensor_cores_; }
  bool has_warpgroups() const { return has_warpgroups_; }
  cudaStream_t stream() const { return stream_.get(); }

  Bytes allocate(std::int64_t size) const;
  Bytes upload(const void* data, std::size_t size) const;
  // Whether kernels can use it in place.
  bool holds(const void* address) const;

  Bytes allocate_buffer(std::int64_t bytes) const override;
  void check_buffer(const void* start, std::size_t bytes) const override;
  void copy(void* to, const void* from, std::size_t bytes) const override;
  void resample(const FramePlan& plan, void* tensor, std::size_t offset) const override;

 private:
  // Waits even if the start failed, so that nothing touches the caller's memory later.
  void finish(cudaError_t started, std::string_view action) const;

  Context context_ = Context::of_this_thread();
  int ordinal_ = 0;
  cudaDeviceProp properties_{};
  bool has_tensor_cores_ = false;
  bool has_warpgroups_ = false;
  std::shared_ptr<std::remove_pointer_t<cudaStream_t>> stream_;
};

}  // namespace kvant::core::cuda
