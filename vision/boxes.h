#pragma once

#include <span>

#include "vision/heads.h"

// Reads boxes from each kind of detector's outputs, in the pixels of its input.
namespace kvant::core::vision {

struct Finding {
  std::size_t class_index = 0;
  float score = 0;
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
};

struct Output {
  const TensorType* type = nullptr;
  const void* data = nullptr;
};

struct BoxReader {
  float width = 0;
  float height = 0;
  float threshold = 0;
  std::size_t class_count = 0;
  std::vector<Finding> found;
  std::vector<float> values;  // of the output that is being read

  void load(const Output& output);
  // `anchors` are this grid's widths and heights.
  void read_grid(const Output& output, bool channels_last, std::span<const float> anchors);
  // Centres, sizes and scores, of boxes that lie along `axis`.
  void read_centres(const Output& output, int axis, bool has_objectness);
  void read_corners(const Output& output);
  void read_ssd(std::span<const Output> outputs);

 private:
  void add(std::size_t class_index, float score, float x, float y, float across, float down);
  void add_corners(float class_number, float score, float left, float top, float right,
                   float bottom);
};

}  // namespace kvant::core::vision
