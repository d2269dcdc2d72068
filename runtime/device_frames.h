#pragma once

#include "backends/device_memory.h"
#include "image/frame_plan.h"

namespace kvant::core {

// Converts a frame where it lies, and moves the result if the tensor lies elsewhere. The plan
// points into `host_tensor`; `device_tensor` is the real target, unless it is null.
void resample_with_device(const DeviceMemory& device, const FramePlan& plan,
                          bool is_frame_on_device, void* host_tensor, void* device_tensor);

}  // namespace kvant::core
