#include "backends/cuda/module.h"

// What the library must refuse before it calls anything else.
const kvant::core::cuda::Module* kvant_cuda_module() {
  static constexpr kvant::core::cuda::Module module{"0.0.0", nullptr};
  return &module;
}
