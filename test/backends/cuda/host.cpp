#include "test/backends/cuda/host.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <thread>

namespace kvant::core::testing {
namespace {

// Gives 0 on success.
template <class... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

template <class... Arguments>
void insist(const char* name, Arguments... arguments) {
  EXPECT_EQ(call_driver(name, arguments...), 0) << name;
}

template <class... Arguments>
void* handle_from(const char* name, Arguments... arguments) {
  void* handle = nullptr;
  insist(name, &handle, arguments...);
  return handle;
}

bool has_primary_context(int device) {
  unsigned flags = 0;
  int is_active = 0;
  insist("cuDevicePrimaryCtxGetState", device, &flags, &is_active);
  return is_active != 0;
}

bool capture_survives(const std::function<void()>& work) {
  constexpr unsigned non_blocking = 1;
  constexpr int global_mode = 0;
  insist("cuCtxPushCurrent_v2", handle_from("cuDevicePrimaryCtxRetain", 0));
  void* stream = handle_from("cuStreamCreate", non_blocking);
  insist("cuStreamBeginCapture_v2", stream, global_mode);
  std::thread(work).join();
  void* graph = nullptr;
  const bool has_survived = call_driver("cuStreamEndCapture", stream, &graph) == 0;
  if (has_survived) insist("cuGraphDestroy", graph);
  insist("cuStreamDestroy_v2", stream);
  handle_from("cuCtxPopCurrent_v2");
  return has_survived;
}

}  // namespace

const CudaHost& real_cuda_host() {
  static constexpr CudaHost host{
      [](int device) { return handle_from("cuCtxCreate_v2", 0U, device); },
      [](void* context) { insist("cuCtxDestroy_v2", context); },
      [] { return handle_from("cuCtxGetCurrent"); },
      [](void* context) { insist("cuCtxSetCurrent", context); },
      has_primary_context,
      [](int device) { insist("cuDevicePrimaryCtxReset_v2", device); },
      capture_survives};
  return host;
}

}  // namespace kvant::core::testing
