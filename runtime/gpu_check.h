#pragma once

#include "backends/backend.h"

namespace kvant::core {

// Runs each kernel of the GPU module once, on a few values, beside the CPU. Returns the name of the
// first family that gives another byte, or nothing if all agree.
std::string_view find_wrong_kernels(std::unique_ptr<Backend> gpu);

}  // namespace kvant::core
