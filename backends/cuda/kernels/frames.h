#pragma once

#include "backends/cuda/kernels/launch.h"
#include "image/frame_plan.h"

namespace kvant::core::cuda {

// Operand: the tensor. A thread takes a pixel, with the arithmetic of image/resample.cpp.
struct ResampleFrame : IndependentThreads {
  FramePlan plan;
  std::size_t offset = 0;
  bool gives_floats = false;
};

}  // namespace kvant::core::cuda
