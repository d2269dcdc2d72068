#include "backends/cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace kvant::core::cuda {

// The module does not link to the driver, so that it loads without one and can say so.
const Driver& driver() {
  static const Driver calls = [] {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    Driver found{};
    const auto find = [&]<class Call>(Call& call, const char* name) {
      call = library != nullptr ? reinterpret_cast<Call>(dlsym(library, name)) : nullptr;
      if (call == nullptr)
        fail(Fault::unavailable, "the NVIDIA driver has no ", name, "; install a newer one");
    };
    find(found.get_current_context, "cuCtxGetCurrent");
    find(found.set_current_context, "cuCtxSetCurrent");
    find(found.get_context_id, "cuCtxGetId");
    find(found.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
    return found;
  }();
  return calls;
}

}  // namespace kvant::core::cuda
