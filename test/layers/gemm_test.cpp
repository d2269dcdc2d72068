#include <algorithm>

#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

// The operands of a product in one of the ways that models quantize them.
struct GemmCase {
  std::vector<QuantizedTensor> inputs;
  Encoding output;
  Doubles left;
  Doubles right;
  Doubles bias;

  GemmCase(Random& random, const Shape& x, const Shape& weights, int column_axis) {
    const DType dtype = random.pick({DType::float32, DType::int8, DType::uint8, DType::int16});
    const DType weight_type = random.pick({dtype, DType::int8, DType::int4});
    const std::int64_t columns = weights[column_axis];
    inputs = {random_reals(random, dtype, x), random_reals(random, weight_type, weights),
              random.tensor(DType::float32, {columns})};
    if (!is_float(weight_type) && random.flip()) {
      QuantParams::Scales scales;
      QuantParams::Scales sum_scales;
      for (std::int64_t i = 0; i < columns; ++i) {
        scales.push_back(inputs[1].params().scale() * random.real(0.5F, 1));
        sum_scales.push_back(scales.back() * inputs[0].params().scale());
      }
      inputs[1] = {inputs[1].codes(), QuantParams::per_axis(column_axis, scales)};
      inputs[2] = quantize(inputs[2].codes(), DType::int32, QuantParams::per_axis(0, sum_scales));
    }
    output = random_encoding(random, random.flip() ? dtype : DType::float32, 40);
    left = doubles(inputs[0]);
    right = doubles(inputs[1]);
    bias = doubles(inputs[2]);
  }
};

// Sums reach a few hundred, where float32 has steps of 3e-5.
constexpr double product_slack = 2e-4;

Window random_window(Random& random) {
  const auto pair = [&](int lowest, int highest) {
    return Ints{random.integer(lowest, highest), random.integer(lowest, highest)};
  };
  return {{}, pair(1, 3), pair(1, 2), pair(0, 2), pair(0, 2)};
}

// Calls `visit(near pixel, far pixel, weight, output channel, channel in its group)` for each
// product of a convolution from `far` to `near`.
template <class Visit>
void for_each_product(const Window& window, const Shape& near, const Shape& far,
                      const Shape& weights, const Visit& visit) {
  const Shape pixels = {near[0], near[1], near[2]};
  for (std::int64_t pixel = 0; pixel < pixels.count(); ++pixel) {
    const Ints place = place_in(pixels, pixel);
    for (std::int64_t k = 0; k < weights.count(); ++k) {
      const Ints tap = place_in(weights, k);
      const auto source = [&](int axis) {
        return place[axis + 1] * window.strides[axis] + tap[axis + 1] * window.dilations[axis] -
               window.pads_before[axis];
      };
      if (source(0) < 0 || source(0) >= far[1] || source(1) < 0 || source(1) >= far[2]) continue;
      visit(pixel, (place[0] * far[1] + source(0)) * far[2] + source(1), k, tap[0], tap[3]);
    }
  }
}

TEST(Convolution, MatchesFloat64PlainAndTransposed) {
  Random random(1);
  for (int round = 0; round < 80; ++round) {
    const bool transposed = round % 2 == 1;
    const std::int64_t groups = random.integer(1, 2);
    const Shape weights = {groups * random.integer(1, 2), random.integer(1, 3),
                           random.integer(1, 3), random.integer(1, 2)};
    const Shape x = {random.integer(1, 2), 5, 6, groups * weights[3]};
    const GemmCase test(random, x, weights, 0);
    const Window window = random_window(random);
    const GemmOptions options{.clamp = random.flip() ? Clamp{} : Clamp{0, 6}};
    const QuantizedTensor result =
        compute(transposed ? Layer(TransposedConvolution{window, groups, options})
                           : Layer(Convolution{window, groups, options}),
                test.inputs, test.output);

    const Shape& y = result.codes().shape();
    for (int axis = 0; axis < 2; ++axis) {
      const std::int64_t reach = (weights[axis + 1] - 1) * window.dilations[axis] -
                                 window.pads_before[axis] - window.pads_after[axis];
      ASSERT_EQ(y[axis + 1], transposed ? (x[axis + 1] - 1) * window.strides[axis] + reach + 1
                                        : (x[axis + 1] - 1 - reach) / window.strides[axis] + 1);
    }
    Doubles expected;
    for (std::int64_t i = 0; i < y.count(); ++i) expected.push_back(test.bias[i % y[3]]);
    for_each_product(window, transposed ? x : y, transposed ? y : x, weights,
                     [&](auto near, auto far, auto weight, auto column, auto channel) {
                       channel += column / (weights[0] / groups) * weights[3];
                       expected[(transposed ? far : near) * y[3] + column] +=
                           test.left[(transposed ? near : far) * x[3] + channel] *
                           test.right[weight];
                     });
    for (double& sum : expected) {
      sum = std::clamp<double>(sum, options.clamp.lowest, options.clamp.highest);
    }
    ASSERT_TRUE(close_to(result, expected, product_slack)) << round;
  }
}

TEST(Convolution, PutsTheOddPixelOfSamePaddingOnEitherSide) {
  const auto convolved = [](Window::Padding padding) {
    return doubles(compute(Convolution{{.padding = padding}},
                           {floats({1, 3, 1}, {1, 2, 3}), floats({1, 2, 1}, {10, 1})}));
  };
  EXPECT_EQ(convolved(Window::Padding::same), (Doubles{12, 23, 30}));
  EXPECT_EQ(convolved(Window::Padding::same_lower), (Doubles{1, 12, 23}));
}

TEST(Convolution, RefusesOperandsThatDoNotFit) {
  const auto refuses = [](const Convolution& layer, const Shape& weights, std::int64_t biases,
                          std::string_view words) {
    const auto zeros = [](const Shape& shape) { return Tensor(DType::float32, shape); };
    return fails_with(
        [&] { compute(layer, {zeros({1, 4, 4, 3}), zeros(weights), zeros({biases})}); }, words);
  };
  EXPECT_TRUE(refuses({}, {2, 1, 1, 2}, 2, "its input has 3 channels"));
  EXPECT_TRUE(refuses({}, {2, 5, 1, 3}, 2, "does not fit the padded input"));
  EXPECT_TRUE(refuses({}, {2, 1, 1, 3}, 3, "expected 2 values"));
  EXPECT_TRUE(refuses({{.strides = {1, 0}}}, {2, 1, 1, 3}, 2, "must lie between 1"));
  EXPECT_TRUE(refuses({.options = {{1, 0}}}, {2, 1, 1, 3}, 2, "an empty range"));
}

TEST(MatMul, MatchesFloat64WithBatchesAndTransposes) {
  Random random(2);
  for (int round = 0; round < 100; ++round) {
    const MatMul layer{random.flip(), random.flip()};
    const std::int64_t depth = random.integer(1, 9);
    const Shape a = layer.transpose_left ? Shape{2, 1, depth, 3} : Shape{2, 1, 3, depth};
    const Shape b = layer.transpose_right ? Shape{2, 4, depth} : Shape{2, depth, 4};
    const GemmCase test(random, a, b, layer.transpose_right ? 1 : 2);
    const Shape y = {2, 2, 3, 4};
    Doubles expected;
    for (std::int64_t i = 0; i < y.count(); ++i) {
      const Ints at = place_in(y, i);
      double sum = test.bias[at[3]];
      for (std::int64_t k = 0; k < depth; ++k) {
        sum += test.left[at[0] * 3 * depth +
                         (layer.transpose_left ? k * 3 + at[2] : at[2] * depth + k)] *
               test.right[at[1] * 4 * depth +
                          (layer.transpose_right ? at[3] * depth + k : k * 4 + at[3])];
      }
      expected.push_back(sum);
    }
    const QuantizedTensor result = compute(layer, test.inputs, test.output);
    ASSERT_EQ(result.codes().shape(), y);
    ASSERT_TRUE(close_to(result, expected, product_slack)) << round;
  }
}

TEST(MatMul, SumsPastThirtyTwoBits) {
  const std::int64_t depth = 4096;
  const QuantParams unit = QuantParams::per_tensor(1);
  const QuantizedTensor x(Tensor::of_ints(DType::int16, {depth}, Ints(depth, -32768)), unit);
  const QuantizedTensor w(Tensor::of_ints(DType::int8, {depth}, Ints(depth, -128)), unit);
  EXPECT_EQ(compute(MatMul{}, {x, w}).codes(), floats({}, {0x1p34F}));
}

TEST(MatMul, QuantizesFloatsByTensorOrByRow) {
  // The second row's steps are 1 when it is alone, and 10 beside the first.
  const Tensor x = floats({2, 2}, {2550, 10, 255, 4});
  const QuantizedTensor w(Tensor::of_ints(DType::int8, {2, 1}, {0, 2}),
                          QuantParams::per_tensor(0.5F));
  using Dynamic = GemmOptions::Dynamic;
  EXPECT_EQ(doubles(compute(MatMul{.options = {.dynamic = Dynamic::per_row}}, {x, w})),
            (Doubles{10, 4}));
  EXPECT_EQ(doubles(compute(MatMul{.options = {.dynamic = Dynamic::per_tensor}}, {x, w})),
            (Doubles{10, 0}));
  EXPECT_TRUE(fails_with([&] { compute(MatMul{}, {w, w}); }, "cannot multiply [2, 1] by [2, 1]"));
}

}  // namespace
}  // namespace kvant::core::testing
