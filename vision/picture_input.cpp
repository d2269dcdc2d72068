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

PictureModel describe_picture_model(Runner& runner) {
  const Ints& dims = runner.input_type(0).shape.dims();
  const PictureAxes axes = PictureAxes::of(dims, PictureLayout::from_shape);
  PictureModel model{{},
                     dims[axes.columns],
                     dims[axes.rows],
                     axes.channels > axes.rows,
                     &runner.model().metadata()};
  for (std::size_t i = 0; i < runner.graph().outputs.size(); ++i)
    model.outputs.push_back(runner.output_type(i).shape);
  return model;
}

}  // namespace kvant::core::vision
