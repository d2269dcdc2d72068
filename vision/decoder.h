#pragma once

#include "image/frame.h"
#include "serialization/labels/labels.h"
#include "vision/boxes.h"

namespace kvant::core::vision {

// What is empty or zero is chosen from the model.
struct DecoderOptions {
  std::string head;
  std::string labels;   // a file
  std::string anchors;  // a file, or a list
  float threshold = 0;
  float overlap = 0;
  std::size_t most = 0;
};

// Turns a picture model's outputs into classes, or into boxes in the frame.
class Decoder {
 public:
  Decoder(const PictureModel& model, const DecoderOptions& options);

  Head head() const { return head_; }
  bool gives_boxes() const { return head_ > Head::classes; }
  // As such models are trained.
  FrameOptions frame_options() const;
  const std::string& label(std::size_t class_index);

  // The best first. They lie within `area`, all of which a class's box is.
  const std::vector<Finding>& decode(std::span<const Output> outputs, const FrameMapping& mapping,
                                     const Rect& area);

 private:
  void plan_grids(const PictureModel& model);
  void rank_classes(const Output& output);

  std::vector<Shape> shapes_;
  std::vector<float> anchors_;
  Head head_ = Head::raw;
  bool channels_last_ = true;
  int box_axis_ = 1;
  std::vector<std::size_t> grids_;  // outputs, the finest first
  float overlap_ = 0;
  std::size_t most_ = 0;
  Labels labels_;
  std::map<std::size_t, std::string> unnamed_;
  BoxReader reader_;
};

}  // namespace kvant::core::vision
