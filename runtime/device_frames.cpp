#include "runtime/device_frames.h"

#include "base/error.h"

namespace kvant::core {

void resample_with_device(const DeviceMemory& device, const FramePlan& plan,
                          bool is_frame_on_device, void* host_tensor, void* device_tensor) {
  const std::size_t offset =
      static_cast<std::byte*>(plan.data) - static_cast<std::byte*>(host_tensor);
  const std::size_t bytes =
      bytes_of(plan.dtype, std::int64_t{plan.width} * plan.height * plan.channels);
  if (!is_frame_on_device) {
    resample(plan);
    return device.copy(static_cast<std::byte*>(device_tensor) + offset, plan.data, bytes);
  }
  for (int i = 0; i < plan.components.count; ++i) {
    const Component& part = plan.components.list[i];
    const std::size_t last =
        ((plan.rows.end_pixel - 1) >> part.row_shift) * part.stride +
        static_cast<std::size_t>((plan.columns.end_pixel - 1) >> part.column_shift) * part.step;
    within([&] { device.check_buffer(part.start, last + 1); }, "the frame");
  }
  if (device_tensor != nullptr) return device.resample(plan, device_tensor, offset);
  const Bytes picture = device.allocate_buffer(static_cast<std::int64_t>(bytes));
  device.resample(plan, picture.data(), 0);
  device.copy(plan.data, picture.data(), bytes);
}

}  // namespace kvant::core
