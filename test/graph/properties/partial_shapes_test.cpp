#include <cstdlib>

#include "graph/lowering/lower.h"
#include "graph/shape_inference.h"
#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"
#include "test/support/values.h"

// Lowering sees only partial shapes, and what it makes must be right for all sizes. The networks
// here hold small whole numbers, so no rounding may hide a fault.
namespace kvant::core::testing {
namespace {

Tensor whole_numbers(Random& random, const Shape& shape) {
  std::vector<float> numbers(shape.count());
  for (float& number : numbers) number = static_cast<float>(random.integer(1, 3));
  return Tensor::of_floats(shape, numbers);
}

// By folding, so no pass takes part. Nothing if the input does not fit.
std::optional<Tensor> unlowered_result(Graph graph, const Tensor& input) {
  graph[graph.inputs[0].value].constant = input;
  graph.set_shape(graph.inputs[0].value, input.shape());
  graph.inputs.clear();
  try {
    infer_shapes(graph);
  } catch (const Error&) {
    return std::nullopt;
  }
  return graph[graph.outputs[0].value].constant;
}

// Its shapes are computed from other shapes, as exporters write them.
class ExportedNetwork {
 public:
  explicit ExportedNetwork(int seed) : random_(seed) {
    Ints dims = {2, 3, 4, 6};
    example_ = whole_numbers(random_, dims);
    for (std::int64_t& size : dims) size = random_.flip() ? dynamic_size : size;
    values_ = {graph.add_input("x", DType::float32, dims)};
    graph.add_output("y", values_[0]);
    for (int tries = 3 + seed % 9; tries > 0; --tries) grow();
  }

  Tensor any_input() {
    Ints dims = graph.inputs[0].dims;
    for (std::int64_t& size : dims) size = size == dynamic_size ? random_.integer(0, 11) % 7 : size;
    return whole_numbers(random_, dims);
  }
  const Tensor& example() const { return example_; }

  Graph graph;

 private:
  void grow() {
    const ValueId last = graph.outputs[0].value;
    graph.outputs[0].value = any_layer(last);
    const std::optional<Tensor> result = unlowered_result(graph, example_);
    if (result && result->count() > 0 && result->count() < 2000 && result->shape().rank() > 1) {
      shape_ = result->shape();
      values_.push_back(graph.outputs[0].value);
    } else {
      graph.outputs[0].value = last;
    }
  }

  ValueId add(const Layer& layer, const ValueIds& inputs) {
    return graph.add_layer(layer, inputs, graph[inputs[0]].dtype);
  }
  ValueId list(const Ints& numbers) {
    return graph.add_constant(Tensor::of_ints(DType::int64, {std::ssize(numbers)}, numbers));
  }
  ValueId sizes(ValueId x) { return graph.add_layer(ShapeOf{}, {x}, DType::int64); }
  ValueId size(ValueId x, std::int64_t axis) { return add(Gather{}, {sizes(x), list({axis})}); }
  ValueId earlier() { return values_[random_.integer(0, std::ssize(values_) - 1)]; }
  std::int64_t any_axis() { return random_.integer(0, shape_.rank() - 1); }
  Ints any_order() {
    Ints order;
    for (int axis = 0; axis < shape_.rank(); ++axis)
      order.insert(order.begin() + random_.integer(0, axis), axis);
    return order;
  }

  // Merges, splits or trades axes, or adds one.
  ValueId reshaped(ValueId x) {
    ValueIds parts;
    for (int axis = 0; axis < shape_.rank(); ++axis)
      parts.push_back(random_.integer(0, 5) == 0 ? list({0}) : size(x, axis));
    const auto at = parts.begin() + any_axis();
    const std::int64_t way = random_.integer(0, 5);
    if (way == 0) *(parts.erase(at), parts.end() - 1) = list({-1});
    if (way == 1) *(parts.insert(at, list({2})) + 1) = list({-1});
    if (way == 2) parts.insert(at, list({1}));
    if (way == 3) std::swap(*at, parts.back());
    if (way == 4) return add(Reshape{Reshape::Mode::sizes_or_same}, {x, sizes(earlier())});
    return add(Reshape{Reshape::Mode::sizes_or_same}, {x, add(Concat{}, parts)});
  }

  ValueId windowed(ValueId x) {
    const Window window{.size = {random_.pick({1, 3}), 2},
                        .strides = {1, random_.pick({1, 2})},
                        .padding = random_.pick({Window::Padding::given, Window::Padding::same})};
    if (random_.flip()) x = add(Pad{.before = {0, 0, 1, 0}, .after = {0, 0, 1, 1}}, {x});
    x = add(Transpose{{0, 2, 3, 1}}, {x});
    const Shape filters{2, window.size[0], 2, shape_[1]};
    x = random_.flip()
            ? add(Pooling{Pooling::Kind::max, window}, {x})
            : add(Convolution{window}, {x, graph.add_constant(whole_numbers(random_, filters))});
    return add(Transpose{{0, 3, 1, 2}}, {x});
  }

  ValueId split_and_joined(ValueId x) {
    const std::int64_t axis = any_axis();
    const ValueId joined = add(Concat{axis}, {x, add(Binary{}, {x, x})});
    const ValueIds parts = {graph.add_value(DType::float32), graph.add_value(DType::float32)};
    graph.add_node(Split{random_.flip() ? axis : any_axis()}, {joined}, parts);
    return parts[random_.integer(0, 1)];
  }

  ValueId any_layer(ValueId x) {
    const std::int64_t axis = any_axis();
    switch (random_.integer(0, 17)) {
      case 0:
      case 1:
      case 2:
        return add(Transpose{any_order()}, {x});
      case 3:
      case 4:
      case 5:
        return reshaped(x);
      case 6:
      case 7:
        return windowed(x);
      case 8:
        return add(Binary{}, {x, earlier()});
      case 9:
        return add(Concat{axis}, {x, earlier()});
      case 10:
        return split_and_joined(x);
      case 11:
        return add(Reduce{Reduce::Kind::max, {axis}, random_.flip()}, {x});
      case 12:
        return add(Slice{{random_.integer(0, 1)}, {random_.pick({-1, 2, INT32_MAX})}, {axis}}, {x});
      case 13:
        return add(Slice{.starts = {0}, .axes = {axis}}, {x, no_value, size(earlier(), 0)});
      case 14:
        return add(Resize{.axes = {axis}}, {x, size(earlier(), 1)});
      case 15:
        return add(Pad{.axes = {axis}}, {x, add(Concat{}, {list({1}), size(earlier(), 0)})});
      case 16:
        return add(Expand{}, {x, sizes(earlier())});
      default:
        return add(
            MatMul{false, true},
            {add(Binary{BinaryOp::minimum}, {x, graph.add_constant(floats({1}, {2}))}),
             add(Binary{BinaryOp::minimum}, {earlier(), graph.add_constant(floats({}, {3}))})});
    }
  }

  Random random_;
  Tensor example_;
  Shape shape_{2, 3, 4, 6};
  ValueIds values_;
};

TEST(PartialShapes, LoweringOnceIsRightForAllSizes) {
  const char* asked = std::getenv("KVANT_TEST_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
  const int networks = asked != nullptr ? std::stoi(asked) : 600;
  int fitted = 0;
  for (int seed = 0; seed < networks; ++seed) {
    SCOPED_TRACE(text("seed ", seed));
    ExportedNetwork network(seed);
    Runner runner(std::make_shared<const Model>(network.graph), {.threads = 1, .use_blas = false});
    for (int round = 0; round < 5; ++round) {
      const Tensor input = round == 0 ? network.example() : network.any_input();
      const std::optional<Tensor> expected = unlowered_result(network.graph, input);
      // The largest of nothing is infinite, and the NaNs that follow have any sign.
      if (!expected ||
          std::ranges::any_of(expected->to_floats(), [](float x) { return is_nan(x); }))
        continue;
      ++fitted;
      ASSERT_NO_THROW(ASSERT_TRUE(identical(runner.run_on({input})[0], *expected)))
          << to_text(input.shape());
    }
  }
  EXPECT_GT(fitted, networks * 3);
}

TEST(PartialShapes, LeaveNoArithmeticOnShapesThatAttributesCanSay) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {dynamic_size, dynamic_size, 6});
  const ValueId sizes = graph.add_layer(ShapeOf{.end = 2}, {x}, DType::int64);
  const ValueId heads = graph.add_constant(Tensor::of_ints(DType::int64, {2}, {2, 3}));
  const ValueId shape = graph.add_layer(Concat{}, {sizes, heads}, DType::int64);
  graph.add_output("y", graph.add_layer(Reshape{}, {x, shape}, DType::float32));
  lower(graph);
  ASSERT_EQ(graph.nodes.size(), 1U);
  EXPECT_EQ(graph.nodes[0].layer.as<Reshape>()->dims, (Ints{0, 0, 2, 3}));
}

}  // namespace
}  // namespace kvant::core::testing
