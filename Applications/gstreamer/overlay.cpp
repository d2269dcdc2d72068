// kvantoverlay: draws a buffer's regions of interest, with their names.
#include <gst/video/gstvideofilter.h>

#include <utility>

#include "../picture/drawing.h"
#include "elements.h"

namespace kvant::gstreamer {
namespace {

void fill_frame(void* pixels, kvant_rect area, const unsigned char* color) {
  auto* frame = static_cast<GstVideoFrame*>(pixels);
  const GstVideoFormatInfo& format = *frame->info.finfo;
  int levels[3] = {color[0], color[1], color[2]};
  if (!GST_VIDEO_FORMAT_INFO_IS_RGB(&format)) {
    // BT.601 in limited range, which is near enough for marks in any.
    const int luma = (77 * color[0] + 150 * color[1] + 29 * color[2]) / 256;
    levels[0] = 16 + luma * 219 / 255;
    levels[1] = 128 + (color[2] - luma) * 127 / 256;
    levels[2] = 128 + (color[0] - luma) * 160 / 256;
  }
  for (guint part = 0; part < MIN(format.n_components, 3U); ++part) {
    guint8* start = GST_VIDEO_FRAME_COMP_DATA(frame, part);
    const gsize stride = GST_VIDEO_FRAME_COMP_STRIDE(frame, part);
    const guint across = format.w_sub[part];
    const guint down = format.h_sub[part];
    for (int y = area.y >> down; y <= (area.y + area.height - 1) >> down; ++y) {
      for (int x = area.x >> across; x <= (area.x + area.width - 1) >> across; ++x)
        start[y * stride + x * format.pixel_stride[part]] = levels[part];
    }
  }
}

struct OverlayElement {
  GstVideoFilter parent;
  kvant_tensor*
      pixel;  // converting a frame to it checks that the planes are as large as they claim
};

kvant_tensor*& pixel_of(void* element) { return static_cast<OverlayElement*>(element)->pixel; }

gboolean start_overlay(GstBaseTransform* element) {
  static constexpr std::int64_t dims[] = {1, 1, 1};
  return kvant_tensor_create(KVANT_UINT8, {3, dims}, nullptr, 0, nullptr, &pixel_of(element)) ==
         KVANT_OK;
}

gboolean stop_overlay(GstBaseTransform* element) {
  kvant_tensor_free(std::exchange(pixel_of(element), nullptr));
  return TRUE;
}

GstFlowReturn draw_regions(GstVideoFilter* element, GstVideoFrame* mapped) {
  const Frame frame = frame_of(*mapped);
  if (kvant_tensor_write_frame(pixel_of(element), &frame, nullptr, nullptr) != KVANT_OK) {
    GST_ELEMENT_ERROR(element, STREAM, FAILED, ("%s", kvant_last_error()), (nullptr));
    return GST_FLOW_ERROR;
  }
  const canvas surface{frame.width, frame.height, fill_frame, mapped};
  std::vector<Finding> findings;
  gpointer place = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             mapped->buffer, &place, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE))
    findings.push_back(finding_in(*reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta)));
  // The best lies on top.
  for (std::size_t i = findings.size(); i-- > 0;) draw_finding(&surface, &findings[i]);
  return GST_FLOW_OK;
}

void describe_overlay_class(void* type, void* /*data*/) {
  auto* element = static_cast<GstElementClass*>(type);
  gst_element_class_set_static_metadata(element, "Kvant overlay", "Filter/Editor/Video",
                                        "Draws regions of interest, with their names and scores",
                                        "The Kvant project");
  add_video_pads(element);
  static_cast<GstBaseTransformClass*>(type)->start = start_overlay;
  static_cast<GstBaseTransformClass*>(type)->stop = stop_overlay;
  static_cast<GstVideoFilterClass*>(type)->transform_frame_ip = draw_regions;
}

}  // namespace

GType overlay_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_VIDEO_FILTER, "GstKvantOverlay", sizeof(GstVideoFilterClass), describe_overlay_class,
      sizeof(OverlayElement), nullptr, GTypeFlags{});
  return type;
}

}  // namespace kvant::gstreamer
