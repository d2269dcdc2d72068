#include <cmath>

#include "layers/math/cumulative_sum.h"
#include "layers/math/reduce.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/softmax.h"
#include "test/support/values.h"

// Sums over a whole 4K picture, against float64.
namespace kvant::core::testing {
namespace {

constexpr std::int64_t height = 2160;
constexpr std::int64_t width = 4096;
constexpr std::int64_t pixels = height * width;
constexpr double even = 0.7F;
constexpr double odd = 0.2F;

// Equal terms round the same way again and again, which is the worst case for a running sum.
Tensor picture(float even_pixels, float odd_pixels) {
  const Tensor x(DType::float32, {1, height, width, 1});
  auto* data = x.data<float>();
  for (std::int64_t i = 0; i < pixels; ++i) data[i] = i % 2 == 0 ? even_pixels : odd_pixels;
  return x;
}

// Checks the last element, and that the tuned kernels give the reference's bytes.
void expect_last(const Layer& layer, const Tensor& x, double expected) {
  Graph graph;
  graph.add_output("y", graph.add_layer(layer, {graph.add_input("x", x.dtype(), x.shape().dims())},
                                        DType::float32));
  const Tensor y = run_graph(graph, {x})[0].codes();
  EXPECT_NEAR(y.data<float>()[y.count() - 1], expected, 1e-5 * std::abs(expected)) << layer.name();
  EXPECT_TRUE(y == run_graph(graph, {x}, {.backend = "cpu"})[0].codes()) << layer.name();
}

TEST(LongSum, InReductionsAndPooling) {
  const Tensor x = picture(even, even);
  expect_last(Reduce{Reduce::Kind::mean, {1, 2}}, x, even);
  expect_last(Reduce{Reduce::Kind::sum, {0, 1, 2, 3}}, x, even * pixels);
  expect_last(Pooling{Pooling::Kind::average, {{height, width}}}, x, even);
  expect_last(CumulativeSum{}, x.reshaped({pixels}), even * pixels);
}

TEST(LongSum, InNormalizationAndSoftmax) {
  using Kind = Normalization::Kind;
  const Tensor x = picture(even, odd).reshaped({pixels});
  const double squares = (even * even + odd * odd) / 2;
  expect_last(Normalization{Kind::standard, 0, 0, 0}, x, -1);
  expect_last(Normalization{Kind::rms, 0, 0, 0}, x, odd / std::sqrt(squares));
  expect_last(Normalization{Kind::l2, 0, 0, 0}, x, odd / std::sqrt(squares * pixels));
  expect_last(Softmax{}, x, 2 / (std::exp(even - odd) + 1) / pixels);
}

TEST(LongSum, AndALongProduct) {
  const float up = 1 + 0x3p-23F;
  const float down = 1 - 0x1p-24F;
  expect_last(Reduce{Reduce::Kind::product, {1, 2}}, picture(up, down),
              std::pow(double{up} * down, pixels / 2.0));
}

}  // namespace
}  // namespace kvant::core::testing
