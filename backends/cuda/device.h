#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace kvant::core::cuda {

// Turns a failed call into an `Error` that says what could not be done.
void check(cudaError_t status, std::string_view action);

// The GPU that the creating thread has selected, and a stream of one runner's own on it.
class Device {
 public:
  // Selects the device for this thread, and gives the host its own choice back afterwards.
  class Scope {
   public:
    explicit Scope(const Device& device);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    int host_choice_ = -1;  // -1: the same
  };

  // Fails with `Fault::unavailable`, and says what to install, if there is no GPU to use.
  explicit Device(int most_multiprocessors);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  std::string description() const;
  int ordinal() const { return ordinal_; }
  int multiprocessors() const { return properties_.multiProcessorCount; }
  bool has_tensor_cores() const { return has_tensor_cores_; }
  bool has_warpgroups() const { return has_warpgroups_; }
  cudaStream_t stream() const { return stream_; }

  // The host cannot read these.
  static Bytes allocate(std::int64_t size);
  Bytes upload(const void* data, std::size_t size) const;

  // Zeroed host memory that the device reaches without staging.
  Bytes allocate_pinned(std::int64_t size);
  // Where kernels can use this host memory in place, or null if it must be copied.
  void* mapped(const void* host) const;

 private:
  struct Mapping {
    std::weak_ptr<const std::byte> life;
    std::uintptr_t host = 0;
    std::size_t size = 0;
    std::byte* device = nullptr;
  };

  int ordinal_ = 0;
  cudaDeviceProp properties_{};
  bool has_tensor_cores_ = false;
  bool has_warpgroups_ = false;
  cudaStream_t stream_ = nullptr;
  std::vector<Mapping> mappings_;
};

}  // namespace kvant::core::cuda
