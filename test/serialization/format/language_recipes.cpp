#include "layers/nn/block_matmul.h"
#include "layers/nn/paged_attention.h"
#include "test/serialization/format/recipes.h"
#include "test/support/values.h"

namespace kvant::core::testing {

Recipe language() {
  Recipe recipe{"language", {}, {{}}};
  Graph& graph = recipe.graph;
  Random random(1);
  const auto input = [&](const Tensor& tensor) {
    recipe.runs[0].push_back(tensor);
    return graph.add_input(text("x", graph.inputs.size()), tensor.dtype(), tensor.shape().dims());
  };
  const auto give = [&](const Layer& layer, const ValueIds& inputs) {
    graph.add_output(text("y", graph.outputs.size()),
                     graph.add_layer(layer, inputs, DType::float32));
  };
  const ValueId row = input(random.tensor(DType::float32, {1, 256}));
  for (int type = static_cast<int>(DType::q4_0); type <= static_cast<int>(DType::iq4_xs); ++type) {
    const Tensor weights = random.tensor(static_cast<DType>(type), {2, 256});
    give(BlockMatMul{{-30, 30}}, {row, graph.add_constant(weights, text("w", type))});
  }

  const ValueId queries = input(random.tensor(DType::float32, {3, 2, 4}));
  const ValueId keys = input(random.tensor(DType::float32, {3, 1, 4}));
  const ValueId position = input(int32_list({5}));
  const ValueId past =
      graph.add_layer(AppendPages{.starts_empty = true}, {keys, keys}, DType::float16);
  const ValueId present =
      graph.add_layer(AppendPages{}, {past, keys, keys, position}, DType::float16);
  give(PagedAttention{0.5F, 6}, {queries, present, position});
  return recipe;
}

}  // namespace kvant::core::testing
