// Camera frames. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_FRAME_HPP
#define KVANT_CPP_FRAME_HPP

#include <kvant/kvant.h>

#include <cstddef>

namespace kvant {

// The C structs, with their sizes set and their fields at the defaults.
struct Frame : kvant_frame {
  // For one buffer that holds all the planes. Otherwise fill `planes` afterwards.
  Frame(kvant_pixel_format pixel_format, int frame_width, int frame_height,
        const void* data = nullptr, std::size_t bytes = 0, std::size_t stride = 0)
      : kvant_frame{sizeof(kvant_frame), pixel_format, KVANT_BT601_LIMITED,
                    frame_width,         frame_height, {{data, bytes, stride}, {}, {}}} {}
};

struct FrameOptions : kvant_frame_options {
  FrameOptions(kvant_fit how = KVANT_STRETCH) : kvant_frame_options() {
    struct_size = sizeof(kvant_frame_options);
    fit = how;
  }
};

// From the model's pixels to the frame's.
struct FrameMapping : kvant_frame_mapping {
  float x(float model_x) const { return model_x * scale_x + offset_x; }
  float y(float model_y) const { return model_y * scale_y + offset_y; }
};

}  // namespace kvant

#endif
