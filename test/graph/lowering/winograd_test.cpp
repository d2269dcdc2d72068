#include "layers/nn/convolution.h"
#include "runtime/model.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

Graph convolution_of(const Shape& weights, std::int64_t stride, DType dtype) {
  Graph graph;
  const ValueId x = graph.add_input("x", dtype, {1, 25, 30, weights[-1]});
  const ValueId filters = graph.add_constant(Random(1).tensor(dtype, weights));
  const Convolution layer{{.strides = {stride, stride}, .padding = Window::Padding::same}};
  graph.add_output("y", graph.add_layer(layer, {x, filters}, dtype));
  return graph;
}

bool is_tiled(const Graph& graph) {
  return Model(graph).graph().nodes[0].layer.as<Convolution>()->winograd;
}

TEST(Winograd, IsChosenForWideFloatLayersThatWereNotSaved) {
  Graph graph = convolution_of({64, 3, 3, 64}, 1, DType::float32);
  EXPECT_TRUE(is_tiled(graph));
  graph.was_saved = true;
  EXPECT_FALSE(is_tiled(graph));
  EXPECT_FALSE(is_tiled(convolution_of({64, 3, 3, 3}, 1, DType::float32)));
  EXPECT_FALSE(is_tiled(convolution_of({64, 1, 1, 64}, 1, DType::float32)));
  EXPECT_FALSE(is_tiled(convolution_of({64, 3, 3, 64}, 2, DType::float32)));
}

TEST(Winograd, StaysNearThePlainSums) {
  for (const std::int64_t side : {3, 5}) {
    Graph graph = convolution_of({48, side, side, 48}, 1, DType::float32);
    ASSERT_TRUE(is_tiled(graph));
    const std::vector inputs = {Random(2).tensor(DType::float32, {1, 25, 30, 48})};
    const std::vector<float> tiled = run_graph(graph, inputs)[0].codes().to_floats();
    graph.was_saved = true;
    const std::vector<float> plain = run_graph(graph, inputs)[0].codes().to_floats();
    float largest = 0;
    float furthest = 0;
    for (std::size_t i = 0; i < plain.size(); ++i) {
      largest = max(largest, magnitude(plain[i]));
      furthest = max(furthest, magnitude(tiled[i] - plain[i]));
    }
    EXPECT_GT(furthest, 0);
    EXPECT_LT(furthest, 1e-5F * largest);
  }
}

}  // namespace
}  // namespace kvant::core::testing
