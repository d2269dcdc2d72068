#include "properties.h"

#include <algorithm>
#include <sstream>

namespace kvant::gstreamer {
namespace {

// One number for all channels, or three.
void read_levels(std::string list, float otherwise, const char* name, float (&levels)[3]) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream stream(list);
  stream.imbue(std::locale::classic());
  std::vector<float> numbers;
  for (float number = 0; stream >> number;) numbers.push_back(number);
  if (!stream.eof() || numbers.size() == 2 || numbers.size() > 3)
    throw std::invalid_argument(std::string(name) +
                                " takes one number or three, for pixels from 0 to 255");
  numbers.resize(3, numbers.empty() ? otherwise : numbers[0]);
  std::ranges::copy(numbers, levels);
}

}  // namespace

void Properties::install(GObjectClass* type) {
  constexpr int plain = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS;
  const auto at_start = static_cast<GParamFlags>(plain | GST_PARAM_MUTABLE_READY);
  const auto at_any_time = static_cast<GParamFlags>(plain | GST_PARAM_MUTABLE_PLAYING);
  const auto words = [&](Id id, const char* name, const char* help) {
    g_object_class_install_property(type, id,
                                    g_param_spec_string(name, name, help, nullptr, at_start));
  };
  const auto share = [&](Id id, const char* name, const char* help) {
    g_object_class_install_property(type, id,
                                    g_param_spec_float(name, name, help, 0, 1, 0, at_start));
  };
  words(model, "model", "A .tflite, .onnx or .kvant file");
  words(labels, "labels", "A file of class names; by default, those inside the model");
  words(decoder, "decoder",
        "classes, yolo_anchors, yolov5, yolov8, yolo_end_to_end, ssd or raw; by default, from the "
        "model");
  words(anchors, "anchors",
        "Of a YOLO model that needs them: a list of widths and heights, or a file of them");
  words(backend, "backend", "auto, cpu, cuda or reference");
  words(fit, "fit", "stretch, crop or letterbox; by default, as such models are trained");
  words(mean, "mean",
        "The model sees (pixel - mean) / deviation, for pixels from 0 to 255; one number or three");
  words(
      deviation, "deviation",
      "See mean. With neither, 8-bit inputs get the pixels as their codes, and others pixel / 255");
  share(threshold, "threshold", "The lowest score; 0 means 0.4 for boxes, and none for classes");
  share(overlap, "overlap",
        "The intersection over union above which a box repeats another; 0 means 0.45");
  g_object_class_install_property(
      type, threads,
      g_param_spec_uint("threads", "threads", "0 shares all cores with other models", 0, 1024, 0,
                        at_start));
  g_object_class_install_property(
      type, most,
      g_param_spec_uint("most", "most", "Findings for each frame; 0 means 300 boxes or 5 classes",
                        0, 100000, 0, at_start));
  g_object_class_install_property(
      type, bgr,
      g_param_spec_boolean("bgr", "bgr", "The model's channels are blue, green, red", FALSE,
                           at_start));
  g_object_class_install_property(
      type, interval,
      g_param_spec_uint("interval", "interval",
                        "Run on every Nth frame; the others carry the last findings", 1, G_MAXUINT,
                        1, at_any_time));
  g_object_class_install_property(
      type, tensors,
      g_param_spec_boolean("tensors", "tensors",
                           "Put the outputs into the messages even if they are decoded", FALSE,
                           at_any_time));
}

Properties::Properties(GObjectClass* type) {
  guint count = 0;
  GParamSpec** all = g_object_class_list_properties(type, &count);
  for (guint i = 0; i < count; ++i) {
    if (all[i]->owner_type == G_TYPE_FROM_CLASS(type))
      g_param_value_set_default(all[i],
                                g_value_init(&values_[all[i]->param_id], all[i]->value_type));
  }
  g_free(static_cast<void*>(all));
}

Properties::~Properties() {
  for (GValue& value : values_) g_value_unset(&value);
}

std::string Properties::text(Id id) {
  const char* given = g_value_get_string(&values_[id]);
  return given != nullptr ? given : "";
}

Recognizer Properties::make_recognizer() {
  if (text(model).empty())
    throw std::invalid_argument("there is no model; set the property model to its file");
  const RecognizerOptions options{text(decoder),
                                  text(labels),
                                  text(anchors),
                                  g_value_get_float(&values_[threshold]),
                                  g_value_get_float(&values_[overlap]),
                                  g_value_get_uint(&values_[most])};
  Recognizer recognizer(Model::load(text(model)), options,
                        {text(backend), static_cast<int>(g_value_get_uint(&values_[threads]))});
  FrameOptions& frames = recognizer.frame_options;
  const std::map<std::string, kvant_fit> fits = {{"", frames.fit},
                                                 {"stretch", KVANT_STRETCH},
                                                 {"crop", KVANT_CROP},
                                                 {"letterbox", KVANT_LETTERBOX}};
  if (!fits.contains(text(fit)))
    throw std::invalid_argument("unknown fit; expected stretch, crop or letterbox");
  frames.fit = fits.at(text(fit));
  frames.bgr = g_value_get_boolean(&values_[bgr]);
  if (text(mean).empty() && text(deviation).empty()) return recognizer;
  read_levels(text(mean), 0, "mean", frames.mean);
  read_levels(text(deviation), 1, "deviation", frames.deviation);
  const float largest = std::max(std::ranges::max(frames.mean), std::ranges::max(frames.deviation));
  if (largest < 1)
    throw std::invalid_argument(
        "this mean and deviation are for pixels of 0 to 1; multiply both by 255");
  return recognizer;
}

}  // namespace kvant::gstreamer
