#pragma once

#include <map>
#include <optional>

#include "tensor/tensor_type.h"

// Tells from their shapes what a picture model's outputs mean.
namespace kvant::core::vision {

enum class Head : std::uint8_t {
  raw,              // none of these
  classes,          // [1, classes]
  yolo_anchors,     // grids of anchors * (x, y, width, height, objectness, classes), as logits
  yolov5,           // [1, boxes, 5 + classes]
  yolov8,           // [1, 4 + classes, boxes], or transposed
  yolo_end_to_end,  // [1, boxes, 6]: two corners, a score and a class
  ssd,              // boxes [1, n, 4], classes [1, n], scores [1, n] and a count
};

// In the order of the enumerators.
inline constexpr const char* head_names[] = {"raw",    "classes",         "yolo_anchors", "yolov5",
                                             "yolov8", "yolo_end_to_end", "ssd"};

struct PictureModel {
  std::vector<Shape> outputs;
  std::int64_t width = 0;  // of the input
  std::int64_t height = 0;
  bool channels_last = true;
  const std::map<std::string, std::string>* metadata = nullptr;

  std::string_view note(const std::string& key) const;
  // Whether YOLO's grids have so many cells: of strides 8 to 32, perhaps with 4 or 64 too.
  bool has_cells(std::int64_t count) const;
  std::int64_t channels_of(const Shape& grid) const { return grid[channels_last ? 3 : 1]; }
};

// Whether the outputs could be read so.
bool could_be(Head head, const PictureModel& model);
// Fails, naming the choices, where the shapes leave a doubt.
Head guess_head(const PictureModel& model, bool has_anchors);

}  // namespace kvant::core::vision
