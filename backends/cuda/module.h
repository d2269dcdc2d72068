#pragma once

#include "backends/backend.h"

// All that the library and libkvant-cuda.so know of each other. They pass C++ objects, so both
// must be of one version.
namespace kvant::core::cuda {

struct Module {
  const char* version;  // first in every version
  // Fails with `Fault::unavailable` if there is no GPU to use.
  std::unique_ptr<Backend> (*make_backend)(const BackendOptions& options);
  // The same, but it plans as if for one multiprocessor, so that small layers reach every kernel.
  std::unique_ptr<Backend> (*make_backend_to_check)();
};

inline constexpr const char* module_entry_name = "kvant_cuda_module";

}  // namespace kvant::core::cuda

extern "C" [[gnu::visibility("default")]] const kvant::core::cuda::Module* kvant_cuda_module();
