#include <algorithm>

#include "api/runner_handle.h"
#include "runtime/device_frames.h"

using namespace kvant::core;
using namespace kvant::core::api;

static_assert(static_cast<int>(PixelFormat::nv21) == KVANT_NV21 &&
              static_cast<int>(ColorSpace::bt709_full) == KVANT_BT709_FULL &&
              static_cast<int>(Fit::letterbox) == KVANT_LETTERBOX &&
              static_cast<int>(PictureLayout::channels_first) == KVANT_CHANNELS_FIRST);

namespace {

Frame frame_from(const kvant_frame& given) {
  Frame frame{enumerator(given.format, PixelFormat::nv21, "pixel format"),
              enumerator(given.color_space, ColorSpace::bt709_full, "color space"), given.width,
              given.height};
  for (std::size_t i = 0; i < frame.planes.size(); ++i) {
    const kvant_plane& plane = given.planes[i];
    frame.planes[i] = {static_cast<const std::uint8_t*>(plane.data), plane.bytes, plane.stride};
  }
  return frame;
}

FrameOptions frame_options_from(const kvant_frame_options& given) {
  const kvant_rect& region = given.region;
  return {enumerator(given.fit, Fit::letterbox, "fit"),
          enumerator(given.layout, PictureLayout::channels_first, "layout"),
          {region.x, region.y, region.width, region.height},
          std::to_array(given.mean),
          std::to_array(given.deviation),
          given.padding,
          given.bgr != 0,
          given.batch_index};
}

}  // namespace

kvant_status kvant_tensor_write_frame(kvant_tensor* tensor, const kvant_frame* frame,
                                      const kvant_frame_options* options,
                                      kvant_frame_mapping* mapping) {
  return guarded([&] {
    dtype_from(kvant_tensor_dtype(tensor));
    const kvant_tensor& target = tensor_with_data(tensor, "tensor");
    const FrameMapping found =
        write_frame(frame_from(sized_struct(not_null(frame, "frame"), "kvant_frame")),
                    frame_options_from(sized_struct(options, "kvant_frame_options")), target.type,
                    target.claim_data());
    if (mapping != nullptr)
      *mapping = {found.scale_x, found.scale_y, found.offset_x, found.offset_y};
  });
}

FrameMapping api::write_frame_to(RunnerHandle& handle, std::size_t index, kvant_memory_kind kind,
                                 const kvant_frame* frame, const kvant_frame_options* options) {
  const bool is_on_device = is_device_memory(kind);
  const kvant_tensor& input = handle.input(index);
  const FramePlan plan = plan_frame(
      frame_from(sized_struct(not_null(frame, "frame"), "kvant_frame")),
      frame_options_from(sized_struct(options, "kvant_frame_options")), input.type, input.data);
  void* device_input = handle.input_on_device(index);
  if (is_on_device || device_input != nullptr) {
    resample_with_device(handle.runner().device(), plan, is_on_device, input.data, device_input);
  } else {
    resample(plan);
  }
  return plan.mapping();
}

kvant_status kvant_runner_write_frame(kvant_runner* runner, size_t index, kvant_memory_kind kind,
                                      const kvant_frame* frame, const kvant_frame_options* options,
                                      kvant_frame_mapping* mapping) {
  return guarded([&] {
    const FrameMapping found =
        write_frame_to(*not_null(runner, "runner")->handle, index, kind, frame, options);
    if (mapping != nullptr)
      *mapping = {found.scale_x, found.scale_y, found.offset_x, found.offset_y};
  });
}
