#pragma once

#include <gst/gst.h>

#include <kvant/kvant.hpp>

namespace kvant::gstreamer {

// The values of kvantinfer's properties. The element's lock guards them.
class Properties {
 public:
  enum Id : std::uint8_t {
    model = 1,
    labels,
    decoder,
    anchors,
    backend,
    threads,
    fit,
    mean,
    deviation,
    bgr,
    threshold,
    overlap,
    most,
    interval,
    tensors,
    end
  };

  static void install(GObjectClass* type);

  explicit Properties(GObjectClass* type);
  ~Properties();
  Properties(const Properties&) = delete;
  Properties& operator=(const Properties&) = delete;

  GValue* operator[](guint id) { return &values_[id]; }

  // Throws with Kvant's message.
  Recognizer make_recognizer();

 private:
  std::string text(Id id);

  GValue values_[end] = {};
};

}  // namespace kvant::gstreamer
