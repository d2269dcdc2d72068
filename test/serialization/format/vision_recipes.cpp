#include "layers/detection/detection.h"
#include "layers/math/determinant.h"
#include "layers/math/unique.h"
#include "layers/nn/filtered_resize.h"
#include "layers/nn/pooling.h"
#include "layers/nn/sampling.h"
#include "layers/shape/scatter.h"
#include "test/serialization/format/recipes.h"
#include "test/support/values.h"

namespace kvant::core::testing {

Recipe vision() {
  Recipe recipe{"vision", {}, {{}}};
  Graph& graph = recipe.graph;
  Random random(1);
  const auto input = [&](const Tensor& tensor) {
    recipe.runs[0].push_back(tensor);
    return graph.add_input(text("x", graph.inputs.size()), tensor.dtype(), tensor.shape().dims());
  };
  const auto reals = [&](const Shape& shape) {
    return input(random.tensor(DType::float32, shape));
  };
  const auto give = [&](const Layer& layer, const ValueIds& inputs,
                        const std::vector<DType>& dtypes = {DType::float32}) {
    ValueIds outputs;
    for (const DType dtype : dtypes) {
      outputs.push_back(graph.add_value(dtype));
      graph.add_output(text("y", graph.outputs.size()), outputs.back());
    }
    graph.add_node(layer, inputs, outputs);
  };

  const ValueId x = reals({1, 5, 4, 2});
  const ValueId grid = reals({1, 6, 2});
  for (int i = 0; i < 3; ++i) {
    give(GridSample{static_cast<GridSample::Mode>(i), static_cast<GridSample::Padding>(i),
                    static_cast<GridSample::Units>(i)},
         {x, grid});
  }
  const ValueIds regions = {x, input(floats({1, 4}, {0.5F, 1, 3, 4.5F})), input(int32_list({0}))};
  give(RoiAlign{}, regions);
  give(RoiAlign{2, 3, 2, 0.5F, false, true}, regions);

  give(PoolingIndexes{{{2, 2}, {2, 1}, {1, 2}, {1, 0}, {0, 1}}, true, true}, {x}, {DType::int64});
  for (const auto padding : {Window::Padding::same, Window::Padding::same_lower})
    give(PoolingIndexes{{.size = {2, 2}, .padding = padding}}, {x}, {DType::int64});
  for (int i = 0; i < 4; ++i) {
    const Resize geometry{.nearest = static_cast<Resize::Nearest>(i), .axes = {1}, .sizes = {3}};
    give(FilteredResize{geometry, false, -0.75F, false, false, {0.125F, 1.125F}, 9, true}, {x});
  }

  const ValueIds boxes = {reals({1, 6, 4}), reals({1, 6, 3}), reals({1, 6, 4})};
  const std::vector detections = {DType::int32, DType::float32, DType::float32, DType::int32};
  give(EfficientNms{3}, {boxes[0], boxes[1]}, detections);
  give(EfficientNms{4, 0.25F, 0.125F, 1, true, true}, boxes, detections);

  give(Determinant{}, {reals({2, 3, 3})});
  const ValueId integers = input(int32s({2, 3}, {5, 1, 5, 2, 0, 2}));
  give(Unique{}, {integers}, std::vector(4, DType::int64));
  give(Unique{1, false}, {integers}, std::vector(4, DType::int64));
  give(Scatter{.skips_outside = true}, {reals({3}), input(int32s({3, 1}, {-1, 1, 3})), reals({3})});
  return recipe;
}

}  // namespace kvant::core::testing
