#pragma once

#include <kvant/kvant.hpp>

// In the frame's pixels.
struct Detection {
  std::size_t class_index;
  float score;
  float left;
  float top;
  float right;
  float bottom;
};

// Runs a YOLO model on frames. It knows two kinds of output:
//  - anchor-based heads, [1, rows, columns, anchors * (5 + classes)] or channels first, as
//  Darknet's
//    YOLOv3, v4 and YOLO-Fastest have them;
//  - YOLOv8's [1, 4 + classes, boxes].
class Yolo {
 public:
  // `anchors` are widths and heights in the model's pixels, those of the finest head first.
  // By default frames are fitted as each kind is trained: stretched, or letterboxed for YOLOv8.
  Yolo(const kvant::Model& model, std::vector<float> anchors, float threshold,
       std::optional<kvant_fit> fit);

  std::size_t class_count() const { return class_count_; }
  // The best first.
  const std::vector<Detection>& detect(const kvant::Frame& frame);

 private:
  void decode_anchor_head(std::size_t head);
  void decode_anchor_free();
  void add(std::size_t class_index, float score, float x, float y, float width, float height);
  void drop_overlaps();

  kvant::Runner runner_;
  kvant::FrameOptions options_;
  std::vector<float> anchors_;
  float threshold_;
  std::vector<kvant::Tensor> heads_;  // the finest first
  bool channels_last_ = true;
  float width_ = 0;
  float height_ = 0;
  std::size_t class_count_ = 0;
  std::vector<float> values_;  // of one head
  std::vector<Detection> found_;
};
