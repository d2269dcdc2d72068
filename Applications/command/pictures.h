#pragma once

#include "Applications/command/command.h"
#include "graph/graph.h"

namespace kvant::core::command {

// How pictures become inputs.
class PictureArguments {
 public:
  Options options();

  static bool recognises(const Bytes& file);
  // Dynamic sides take the picture's size. Each item of a fixed batch gets the same picture.
  Tensor tensor_for(const Bytes& file, const Graph& graph, const Port& port) const;

 private:
  std::string fit_ = "stretch";
  std::vector<float> mean_;
  std::vector<float> deviation_;
  float padding_ = 0;
  bool bgr_ = false;
  int width_ = 0;
  int height_ = 0;
};

}  // namespace kvant::core::command
