#pragma once

#include "backends/backend.h"

namespace kvant::core {

// Loads libkvant-cuda.so, for good. Fails with `Fault::unavailable`, and says what to install, if
// the module or a GPU is missing.
std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options);

// Empty if this GPU passes a brief check against the CPU, which a process makes once.
std::string reason_to_distrust_gpu(const Backend& gpu);

// Whether a model has enough 8-bit products, and few enough others, for `auto` to look for a GPU.
bool gains_from_gpu(const Graph& whole);

}  // namespace kvant::core
