#pragma once

#include <optional>
#include <utility>

#include "Applications/command/command.h"
#include "graph/graph.h"
#include "image/frame.h"

namespace kvant::core::command {

// Whether a model takes these sizes for one of its inputs.
using ShapeProbe = std::function<bool(const Port&, const Ints&)>;

// How a picture has become an input.
struct Placement {
  Bytes file;
  Rect area;
  FrameMapping mapping;
  Shape shape;
  PictureLayout layout = PictureLayout::from_shape;
};

// How pictures become inputs.
class PictureArguments {
 public:
  Options options();
  // For a graph that has only its inputs. By default the graph's own layers are asked.
  void probe_with(ShapeProbe probe) { probe_ = std::move(probe); }

  static bool recognises(const Bytes& file);
  // Dynamic sides take the picture's size. Each item of a fixed batch gets the same picture.
  Tensor tensor_for(const Bytes& file, const Graph& graph, const Port& port,
                    std::optional<Placement>* placement = nullptr) const;

 private:
  FrameOptions frame_options() const;
  void refuse_levels_for_0_to_1(const FrameOptions& options) const;
  const Ints& dims_with_channels(const Graph& graph, const Port& port, const Frame& frame) const;

  std::string fit_ = "stretch";
  std::vector<float> mean_;
  std::vector<float> deviation_;
  std::string pixel_range_;
  std::string layout_;
  float padding_ = 0;
  bool bgr_ = false;
  int width_ = 0;
  int height_ = 0;
  ShapeProbe probe_;
  mutable std::map<const Port*, Ints> dims_;  // what `dims_with_channels` has found
};

}  // namespace kvant::core::command
