#pragma once

#include <gst/video/video.h>

#include <kvant/kvant.hpp>

// What the parts of the plugin share.
namespace kvant::gstreamer {

GType infer_type();
GType overlay_type();

// A sink and a source, for the formats that Kvant reads.
void add_video_pads(GstElementClass* element);
// It points into the mapped frame, and tells how many bytes each plane really has.
Frame frame_of(const GstVideoFrame& mapped);

// The buffer must be writable.
void attach_findings(GstBuffer* buffer, const std::vector<Finding>& findings, bool has_boxes);
// What a region of interest says, whoever attached it.
Finding finding_in(GstVideoRegionOfInterestMeta& region);

// The content of an element message.
GstStructure* describe_findings(const std::vector<Finding>& findings);
void add_tensors(GstStructure* message, kvant_runner* runner);

}  // namespace kvant::gstreamer
