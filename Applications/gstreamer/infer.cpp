// kvantinfer: runs a model on the frames that pass through.
#include <gst/base/gstbasetransform.h>

#include <atomic>
#include <mutex>

#include "elements.h"
#include "properties.h"

namespace kvant::gstreamer {
namespace {

struct Inference {
  explicit Inference(GObjectClass* type) : properties(type) {}

  std::mutex mutex;  // for the properties, and for replacing the recognizer
  Properties properties;
  std::optional<Recognizer> recognizer;
  std::atomic<bool> is_interrupted = false;
  // These belong to the streaming thread.
  bool is_raw = false;
  bool has_boxes = false;
  GstVideoInfo video{};
  guint64 frames = 0;
  guint frames_to_skip = 0;
  std::vector<Finding> findings;

  void interrupt() {
    const std::lock_guard lock(mutex);
    is_interrupted = true;
    if (recognizer) kvant_runner_cancel(kvant_recognizer_runner(recognizer->get()));
  }
  void forget_frames() {
    findings.clear();
    frames_to_skip = 0;
  }
};

struct InferElement {
  GstBaseTransform parent;
  Inference* inference;
};

GstBaseTransformClass* infer_parent = nullptr;

Inference& inference_of(void* element) { return *static_cast<InferElement*>(element)->inference; }

gboolean start_inference(GstBaseTransform* element) try {
  Inference& self = inference_of(element);
  const std::lock_guard lock(self.mutex);
  self.recognizer = self.properties.make_recognizer();
  const std::string decoder = self.recognizer->decoder();
  self.is_raw = decoder == "raw";
  self.has_boxes = decoder != "classes";
  self.frames = 0;
  self.is_interrupted = false;
  return TRUE;
} catch (const std::exception& error) {
  GST_ELEMENT_ERROR(element, RESOURCE, SETTINGS, ("%s", error.what()), (nullptr));
  return FALSE;
}

gboolean stop_inference(GstBaseTransform* element) {
  Inference& self = inference_of(element);
  const std::lock_guard lock(self.mutex);
  self.forget_frames();
  self.recognizer.reset();
  return TRUE;
}

gboolean take_caps(GstBaseTransform* element, GstCaps* caps, GstCaps* /*outgoing*/) {
  Inference& self = inference_of(element);
  self.forget_frames();
  return gst_video_info_from_caps(&self.video, caps);
}

void recognize(GstBaseTransform* element, GstBuffer* buffer, bool wants_tensors) {
  Inference& self = inference_of(element);
  GstVideoFrame mapped;
  if (!gst_video_frame_map(
          &mapped, &self.video, buffer,
          static_cast<GstMapFlags>(GST_MAP_READ | int{GST_VIDEO_FRAME_MAP_FLAG_NO_REF}))) {
    throw std::invalid_argument("a buffer of " + std::to_string(gst_buffer_get_size(buffer)) +
                                " bytes does not hold the frame that its caps describe");
  }
  {
    const std::unique_ptr<GstVideoFrame, void (*)(GstVideoFrame*)> unmap(&mapped,
                                                                         gst_video_frame_unmap);
    self.findings = (*self.recognizer)(frame_of(mapped));
  }
  GstStructure* message = describe_findings(self.findings);
  gst_structure_set(message, "frame", G_TYPE_UINT64, self.frames, "timestamp", G_TYPE_UINT64,
                    GST_BUFFER_PTS(buffer), nullptr);
  if (wants_tensors || self.is_raw)
    add_tensors(message, kvant_recognizer_runner(self.recognizer->get()));
  gst_element_post_message(&element->element,
                           gst_message_new_element(&element->element.object, message));
}

GstFlowReturn take_buffer(GstBaseTransform* element, GstBuffer* buffer) try {
  Inference& self = inference_of(element);
  if (self.is_interrupted) return GST_FLOW_FLUSHING;
  std::unique_lock lock(self.mutex);
  const guint interval = g_value_get_uint(self.properties[Properties::interval]);
  const bool wants_tensors = g_value_get_boolean(self.properties[Properties::tensors]);
  lock.unlock();
  self.frames_to_skip = MIN(self.frames_to_skip, interval - 1);
  if (self.frames_to_skip-- == 0) {
    self.frames_to_skip = interval - 1;
    recognize(element, buffer, wants_tensors);
  }
  ++self.frames;
  attach_findings(buffer, self.findings, self.has_boxes);
  return GST_FLOW_OK;
} catch (const std::exception& error) {
  const auto* known = dynamic_cast<const Error*>(&error);
  if (known != nullptr && known->status() == KVANT_ERROR_CANCELLED) return GST_FLOW_FLUSHING;
  GST_ELEMENT_ERROR(element, STREAM, FAILED, ("%s", error.what()), (nullptr));
  return GST_FLOW_ERROR;
}

gboolean take_event(GstBaseTransform* element, GstEvent* event) {
  Inference& self = inference_of(element);
  if (event->type == GST_EVENT_FLUSH_START) self.interrupt();
  if (event->type == GST_EVENT_FLUSH_STOP && self.recognizer) {
    self.is_interrupted = false;
    self.forget_frames();
    kvant_runner_reset(kvant_recognizer_runner(self.recognizer->get()));
  }
  return infer_parent->sink_event(element, event);
}

GstStateChangeReturn change_state(GstElement* element, GstStateChange change) {
  if (change == GST_STATE_CHANGE_PAUSED_TO_READY) inference_of(element).interrupt();
  return infer_parent->parent_class.change_state(element, change);
}

void describe_infer_class(void* type, void* /*data*/) {
  infer_parent = static_cast<GstBaseTransformClass*>(g_type_class_peek_parent(type));
  auto* object = static_cast<GObjectClass*>(type);
  object->set_property = [](GObject* self, guint id, const GValue* value, GParamSpec* /*spec*/) {
    const std::lock_guard lock(inference_of(self).mutex);
    g_value_copy(value, inference_of(self).properties[id]);
  };
  object->get_property = [](GObject* self, guint id, GValue* value, GParamSpec* /*spec*/) {
    const std::lock_guard lock(inference_of(self).mutex);
    g_value_copy(inference_of(self).properties[id], value);
  };
  object->finalize = [](GObject* self) {
    delete &inference_of(self);
    G_OBJECT_CLASS(infer_parent)->finalize(self);
  };
  Properties::install(object);
  auto* element = static_cast<GstElementClass*>(type);
  gst_element_class_set_static_metadata(element, "Kvant inference", "Filter/Analyzer/Video",
                                        "Runs a classifier, a detector or another model on frames",
                                        "The Kvant project");
  add_video_pads(element);
  element->change_state = change_state;
  auto* transform = static_cast<GstBaseTransformClass*>(type);
  transform->start = start_inference;
  transform->stop = stop_inference;
  transform->set_caps = take_caps;
  transform->sink_event = take_event;
  // In place, so that meta can be added. The pixels are mapped only for reading, and never copied.
  transform->transform_ip = take_buffer;
}

void start_infer_element(GTypeInstance* instance, void* type) {
  auto* element = reinterpret_cast<InferElement*>(instance);
  element->inference = new Inference(static_cast<GObjectClass*>(type));
  gst_base_transform_set_qos_enabled(&element->parent, TRUE);
}

}  // namespace

GType infer_type() {
  static const GType type = g_type_register_static_simple(
      GST_TYPE_BASE_TRANSFORM, "GstKvantInfer", sizeof(GstBaseTransformClass), describe_infer_class,
      sizeof(InferElement), start_infer_element, GTypeFlags{});
  return type;
}

}  // namespace kvant::gstreamer
