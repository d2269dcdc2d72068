#include "elements.h"

namespace kvant::gstreamer {
namespace {

constexpr std::pair<GstVideoFormat, kvant_pixel_format> formats[] = {
    {GST_VIDEO_FORMAT_NV12, KVANT_NV12}, {GST_VIDEO_FORMAT_NV21, KVANT_NV21},
    {GST_VIDEO_FORMAT_I420, KVANT_I420}, {GST_VIDEO_FORMAT_YV12, KVANT_I420},
    {GST_VIDEO_FORMAT_YUY2, KVANT_YUYV}, {GST_VIDEO_FORMAT_UYVY, KVANT_UYVY},
    {GST_VIDEO_FORMAT_RGB, KVANT_RGB},   {GST_VIDEO_FORMAT_BGR, KVANT_BGR},
    {GST_VIDEO_FORMAT_RGBA, KVANT_RGBA}, {GST_VIDEO_FORMAT_RGBx, KVANT_RGBA},
    {GST_VIDEO_FORMAT_BGRA, KVANT_BGRA}, {GST_VIDEO_FORMAT_BGRx, KVANT_BGRA},
    {GST_VIDEO_FORMAT_GRAY8, KVANT_GREY}};

// BT.709 is the nearest to the matrices that Kvant lacks.
kvant_color_space color_space_of(const GstVideoColorimetry& colors) {
  const bool is_full = colors.range == GST_VIDEO_COLOR_RANGE_0_255;
  if (colors.matrix == GST_VIDEO_COLOR_MATRIX_BT709 ||
      colors.matrix >= GST_VIDEO_COLOR_MATRIX_SMPTE240M)
    return is_full ? KVANT_BT709_FULL : KVANT_BT709_LIMITED;
  return is_full ? KVANT_BT601_FULL : KVANT_BT601_LIMITED;
}

}  // namespace

void add_video_pads(GstElementClass* element) {
  std::vector<GstVideoFormat> known;
  for (const auto& [theirs, ours] : formats) known.push_back(theirs);
  GstCaps* caps = gst_video_make_raw_caps(known.data(), known.size());
  GST_MINI_OBJECT_FLAG_SET(caps, GST_MINI_OBJECT_FLAG_MAY_BE_LEAKED);
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(
      element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  gst_caps_unref(caps);
}

Frame frame_of(const GstVideoFrame& mapped) {
  const GstVideoInfo& info = mapped.info;
  Frame frame(-1, info.width, info.height);
  for (const auto& [theirs, ours] : formats)
    frame.format = theirs == info.finfo->format ? ours : frame.format;
  frame.color_space = color_space_of(info.colorimetry);
  if (frame.format == KVANT_YUYV || frame.format == KVANT_UYVY) frame.width &= ~1;
  for (guint plane = 0; plane < info.finfo->n_planes; ++plane) {
    // Without video meta, all planes lie in one mapping.
    const GstMapInfo& memory = mapped.map[mapped.meta != nullptr ? plane : 0];
    const auto* start = static_cast<const guint8*>(mapped.data[plane]);
    const auto skipped = static_cast<gsize>(start - memory.data);
    frame.planes[plane] = {start, skipped < memory.size ? memory.size - skipped : 0,
                           static_cast<std::size_t>(info.stride[plane])};
  }
  if (info.finfo->format == GST_VIDEO_FORMAT_YV12) std::swap(frame.planes[1], frame.planes[2]);
  return frame;
}

}  // namespace kvant::gstreamer
