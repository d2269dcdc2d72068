#pragma once

#include "layers/core/layer.h"

namespace kvant::core {

// Each score may be held against each pick.
inline std::int64_t suppression_steps(const Operands& operands) {
  return operands.input(1).count() * min(operands.output().count(), operands.input(0).count());
}

// For each item and class, picks boxes by falling score, skipping those that overlap an earlier
// pick by more than the overlap limit (intersection over union).
//
// Inputs: boxes [batch, boxes, 4]; scores [batch, classes, boxes]; and optional scalars: 2, a
// constant for `most_per_class`; 3, the overlap limit (else 0); 4, a score that picks must exceed;
// 5, the sigma of soft suppression, which lowers the scores of overlapping boxes instead.
//
// Outputs: [capacity, 3] plain integers, each row an item, a class and a box; a scalar, how many
// rows are filled; and optionally their float32 scores [capacity]. The
// other rows are zeros.
struct NonMaxSuppression {
  static constexpr std::string_view name = "non_max_suppression";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t most_per_class = 0;
  bool centred = false;  // boxes are [x, y, width, height] about the centre, not opposite corners
  bool skips_at_limit = false;  // an overlap that equals the limit is too much
  // The capacity is `most_per_class` for each item and class even if there are fewer boxes.
  bool full_capacity = false;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.counted_axis = 0}; }
  static std::int64_t steps(const Operands& operands) { return suppression_steps(operands); }
};

// The end of an SSD detector: decodes boxes against their anchors and suppresses overlapping ones.
//
// Inputs: box codes [1, boxes, 4 or more]; scores [1, boxes, classes], or with a background class
// first; anchors [boxes, 4]. Codes and anchors are [y, x, height, width].
// Outputs, all float32 and zero where unused: boxes [1, capacity, 4] as [top, left, bottom, right];
// classes [1, capacity]; scores [1, capacity]; the number of detections [1].
struct DetectionPostProcess {
  static constexpr std::string_view name = "detection_post_process";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t classes = 1;
  std::int64_t most_detections = 1;
  std::int64_t classes_per_detection = 1;  // the capacity is this times `most_detections`
  // Suppresses within each class, keeping `most_per_class`, rather than by each box's best class.
  bool per_class = false;
  std::int64_t most_per_class = 100;
  float least_score = 0;
  float overlap_limit = 0.5F;
  std::vector<float> code_scales = {1, 1, 1, 1};  // that divide the box codes

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static std::int64_t steps(const Operands& operands) { return suppression_steps(operands); }
};

// TensorRT's suppression: for each item, picks pairs of a box and a class by falling score, and
// skips those that overlap an earlier pick of their class by the limit or more.
//
// Inputs: boxes [batch, boxes, 4] or [batch, boxes, 1 or classes, 4]; scores [batch, boxes,
// classes]; optionally anchors [1 or batch, boxes, 4], against which the boxes are decoded.
// Outputs, zero where unused: int32 counts [batch, 1]; corners [batch, capacity, 4]; scores [batch,
// capacity]; int32 classes [batch, capacity].
struct EfficientNms {
  static constexpr std::string_view name = "efficient_nms";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  std::int64_t most_detections = 100;  // the capacity
  float least_score = 0.5F;
  float overlap_limit = 0.5F;
  std::int64_t background_class = -1;  // is never picked
  bool centred = false;                // boxes and anchors are a centre and two sizes
  bool across_classes = false;         // picks suppress boxes of other classes too

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t steps(const Operands& operands) const {
    return operands.input(1).count() * min(most_detections, operands.input(1).count());
  }
};

}  // namespace kvant::core
