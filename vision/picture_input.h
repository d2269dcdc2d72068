#pragma once

#include "runtime/runner.h"
#include "vision/decoder.h"

namespace kvant::core::vision {

// The shape in which a model takes one picture, with 640 for each side that is left open.
Shape picture_shape(const Graph& graph);

// Of a model that has taken a picture in the shape `input`. It points to the metadata.
PictureModel describe_picture_model(const Shape& input, PictureLayout layout,
                                    std::vector<Shape> outputs,
                                    const std::map<std::string, std::string>& metadata);
// Of a runner that has been resized for such a picture.
PictureModel describe_picture_model(Runner& runner);

}  // namespace kvant::core::vision
