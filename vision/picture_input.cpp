#include "vision/picture_input.h"

namespace kvant::core::vision {

Shape picture_shape(const Graph& graph) {
  constexpr std::int64_t usual_side = 640;
  require(graph.inputs.size() == 1, "it takes ", graph.inputs.size(),
          " inputs; expected one picture");
  Ints dims = graph.inputs[0].dims;
  const PictureAxes axes = PictureAxes::of(dims, PictureLayout::from_shape);
  if (axes.batch >= 0 && dims[axes.batch] == dynamic_size) dims[axes.batch] = 1;
  std::ranges::replace(dims, dynamic_size, usual_side);
  return dims;
}

PictureModel describe_picture_model(const Shape& input, PictureLayout layout,
                                    std::vector<Shape> outputs,
                                    const std::map<std::string, std::string>& metadata) {
  const PictureAxes axes = PictureAxes::of(input.dims(), layout);
  return {std::move(outputs), input[axes.columns], input[axes.rows], axes.channels > axes.rows,
          &metadata};
}

PictureModel describe_picture_model(Runner& runner) {
  std::vector<Shape> outputs(runner.graph().outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = runner.output_type(i).shape;
  return describe_picture_model(runner.input_type(0).shape, PictureLayout::from_shape,
                                std::move(outputs), runner.model().metadata());
}

}  // namespace kvant::core::vision
