#include "elements.h"

#define PACKAGE "kvant"

namespace {

gboolean register_elements(GstPlugin* plugin) {
  return gst_element_register(plugin, "kvantinfer", GST_RANK_NONE,
                              kvant::gstreamer::infer_type()) &&
         gst_element_register(plugin, "kvantoverlay", GST_RANK_NONE,
                              kvant::gstreamer::overlay_type());
}

}  // namespace

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, kvant, "Runs neural networks on video",
                  register_elements, KVANT_VERSION_TEXT, "Apache 2.0", "Kvant",
                  "Unknown package origin")
