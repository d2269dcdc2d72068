#pragma once

#include <functional>

namespace kvant::core::testing {

// What the app, or another library in it, may do with CUDA.
struct CudaHost {
  void* (*create_context)(int device);  // and make it current
  void (*destroy_context)(void* context);
  void* (*current_context)();
  void (*set_context)(void* context);
  bool (*has_primary_context)(int device);
  // As `cudaDeviceReset` does. The primary context starts anew at its next use.
  void (*reset_device)(int device);
  // Does the work while another thread captures a stream in global mode.
  bool (*capture_survives)(const std::function<void()>& work);
};

// Through NVIDIA's driver, which must have started.
const CudaHost& real_cuda_host();

}  // namespace kvant::core::testing
