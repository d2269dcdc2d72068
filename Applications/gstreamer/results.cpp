#include <cmath>

#include "elements.h"

#ifdef KVANT_WITH_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

namespace kvant::gstreamer {
namespace {

kvant_rect rectangle_of(const Finding& one) {
  const auto whole = [](float place) { return static_cast<int>(std::lround(place)); };
  return {whole(one.left), whole(one.top), whole(one.right) - whole(one.left),
          whole(one.bottom) - whole(one.top)};
}

// A list of structures, as a field of another.
class StructureList {
 public:
  StructureList() { g_value_init(&list_, GST_TYPE_ARRAY); }

  void take(GstStructure* structure) {
    GValue item = G_VALUE_INIT;
    g_value_take_boxed(g_value_init(&item, GST_TYPE_STRUCTURE), structure);
    gst_value_array_append_and_take_value(&list_, &item);
  }
  void move_into(GstStructure* parent, const char* field) {
    gst_structure_take_value(parent, field, &list_);
  }

 private:
  GValue list_ = G_VALUE_INIT;
};

void attach_analytics([[maybe_unused]] GstBuffer* buffer, [[maybe_unused]] const Finding& one,
                      [[maybe_unused]] bool has_box) {
#ifdef KVANT_WITH_ANALYTICS
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  if (meta == nullptr) meta = gst_buffer_add_analytics_relation_meta(buffer);
  const GQuark name = g_quark_from_string(one.label);
  const kvant_rect box = rectangle_of(one);
  GstAnalyticsMtd made;
  if (has_box) {
    gst_analytics_relation_meta_add_od_mtd(meta, name, box.x, box.y, box.width, box.height,
                                           one.score, &made);
  } else {
    gst_analytics_relation_meta_add_one_cls_mtd(meta, one.score, name, &made);
  }
#endif
}

}  // namespace

void attach_findings(GstBuffer* buffer, const std::vector<Finding>& findings, bool has_boxes) {
  for (const Finding& one : findings) {
    const kvant_rect box = rectangle_of(one);
    gst_video_region_of_interest_meta_add_param(
        gst_buffer_add_video_region_of_interest_meta(buffer, one.label, box.x, box.y, box.width,
                                                     box.height),
        gst_structure_new("detection", "confidence", G_TYPE_DOUBLE, double{one.score}, "label_id",
                          G_TYPE_INT, static_cast<int>(one.class_index), nullptr));
    attach_analytics(buffer, one, has_boxes);
    if (!has_boxes) return;  // the best class stands for the frame
  }
}

Finding finding_in(GstVideoRegionOfInterestMeta& region) {
  double score = 0;
  int index = 0;
  if (const GstStructure* more =
          gst_video_region_of_interest_meta_get_param(&region, "detection")) {
    gst_structure_get_double(more, "confidence", &score);
    gst_structure_get_int(more, "label_id", &index);
  }
  const char* label = g_quark_to_string(region.roi_type);
  const auto place = [](guint number) { return static_cast<float>(MIN(number, 1U << 20)); };
  return {static_cast<std::size_t>(index),
          label != nullptr ? label : "",
          static_cast<float>(score),
          place(region.x),
          place(region.y),
          place(region.x) + place(region.w),
          place(region.y) + place(region.h)};
}

GstStructure* describe_findings(const std::vector<Finding>& findings) {
  GstStructure* message = gst_structure_new_empty("kvant");
  if (!findings.empty()) {
    gst_structure_set(message, "label", G_TYPE_STRING, findings[0].label, "score", G_TYPE_DOUBLE,
                      double{findings[0].score}, nullptr);
  }
  StructureList list;
  for (const Finding& one : findings) {
    const kvant_rect box = rectangle_of(one);
    list.take(gst_structure_new("finding", "label", G_TYPE_STRING, one.label, "class", G_TYPE_INT,
                                static_cast<int>(one.class_index), "score", G_TYPE_DOUBLE,
                                double{one.score}, "x", G_TYPE_INT, box.x, "y", G_TYPE_INT, box.y,
                                "width", G_TYPE_INT, box.width, "height", G_TYPE_INT, box.height,
                                nullptr));
  }
  list.move_into(message, "findings");
  return message;
}

void add_tensors(GstStructure* message, kvant_runner* runner) {
  StructureList list;
  kvant_tensor* tensor = nullptr;
  for (std::size_t index = 0; kvant_runner_output(runner, index, &tensor) == KVANT_OK; ++index) {
    const std::size_t count = kvant_tensor_count(tensor);
    auto* floats = g_new(float, count);
    const bool is_read = kvant_tensor_read_floats(tensor, floats, count) == KVANT_OK;
    GBytes* data = g_bytes_new_take(floats, is_read ? count * sizeof(float) : 0);
    gchar* name = g_utf8_make_valid(kvant_tensor_name(tensor), -1);
    GstStructure* entry = gst_structure_new("tensor", "name", G_TYPE_STRING, name, "data",
                                            G_TYPE_BYTES, data, nullptr);
    g_free(name);
    g_bytes_unref(data);
    GValue sizes = G_VALUE_INIT;
    g_value_init(&sizes, GST_TYPE_ARRAY);
    const kvant_shape shape = kvant_tensor_shape(tensor);
    for (std::size_t axis = 0; axis < shape.rank; ++axis) {
      GValue size = G_VALUE_INIT;
      g_value_set_int(g_value_init(&size, G_TYPE_INT), static_cast<int>(shape.dims[axis]));
      gst_value_array_append_and_take_value(&sizes, &size);
    }
    gst_structure_take_value(entry, "shape", &sizes);
    list.take(entry);
  }
  list.move_into(message, "tensors");
}

}  // namespace kvant::gstreamer
