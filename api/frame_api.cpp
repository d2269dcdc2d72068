#include <algorithm>

#include "api/handles.h"
#include "image/frame.h"

using namespace kvant::core;
using namespace kvant::core::api;

static_assert(static_cast<int>(PixelFormat::i420) == KVANT_I420 &&
              static_cast<int>(ColorSpace::bt709_full) == KVANT_BT709_FULL &&
              static_cast<int>(Fit::letterbox) == KVANT_LETTERBOX &&
              static_cast<int>(PictureLayout::channels_first) == KVANT_CHANNELS_FIRST);

namespace {

Frame frame_from(const kvant_frame& given) {
  Frame frame{enumerator(given.format, PixelFormat::i420, "pixel format"),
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
