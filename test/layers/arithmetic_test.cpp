#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/filtered_resize.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

DType any_real_type(Random& random) {
  return random.pick({DType::float32, DType::int8, DType::uint8, DType::int16});
}

TEST(Binary, MatchesFloat64WithBroadcastingAndMixedTypes) {
  const std::pair<BinaryOp, double (*)(double, double)> operations[] = {
      {BinaryOp::add, [](double a, double b) { return a + b; }},
      {BinaryOp::subtract, [](double a, double b) { return a - b; }},
      {BinaryOp::multiply, [](double a, double b) { return a * b; }},
      {BinaryOp::minimum, [](double a, double b) { return std::min(a, b); }},
      {BinaryOp::maximum, [](double a, double b) { return std::max(a, b); }},
      {BinaryOp::prelu, [](double a, double b) { return a < 0 ? a * b : a; }},
      {BinaryOp::squared_difference, [](double a, double b) { return (a - b) * (a - b); }}};
  Random random(1);
  for (int round = 0; round < 140; ++round) {
    const auto [op, exact] = operations[round % std::size(operations)];
    const Clamp clamp = random.flip() ? Clamp{} : Clamp{-1, 1};
    const auto a = random_reals(random, any_real_type(random), {3, 1, 4});
    const auto b = random_reals(random, any_real_type(random), {2, 1});
    const Doubles left = doubles(a);
    const Doubles right = doubles(b);
    Doubles expected;
    for (int i = 0; i < 24; ++i) {
      expected.push_back(std::clamp<double>(exact(left[i / 8 * 4 + i % 4], right[i / 4 % 2]),
                                            clamp.lowest, clamp.highest));
    }
    const Encoding output = random_encoding(random, any_real_type(random), 8);
    ASSERT_TRUE(close_to(compute(Binary{op, clamp}, {a, b}, output), expected, 2e-5)) << round;
  }
}

TEST(Binary, DividesIntegersWithoutTrapping) {
  const auto result = [](BinaryOp op) {
    return compute(Binary{op}, {int32_list({7, -7, 5, INT32_MIN}), int32_list({-2, 2, 0, -1})},
                   {DType::int32})
        .codes()
        .to_ints();
  };
  EXPECT_EQ(result(BinaryOp::divide), (Ints{-3, -3, 0, INT32_MIN}));
  EXPECT_EQ(result(BinaryOp::floor_divide), (Ints{-4, -4, 0, INT32_MIN}));
  EXPECT_EQ(result(BinaryOp::floor_remainder), (Ints{-1, 1, 0, 0}));
  EXPECT_EQ(result(BinaryOp::truncated_remainder), (Ints{1, -1, 0, 0}));
  EXPECT_EQ(result(BinaryOp::power), (Ints{0, 49, 1, 0}));
  EXPECT_TRUE(
      fails_with([] { compute(Binary{}, {counting({1}), floats({}, {1})}); }, "cannot take"));
}

TEST(Conversions, KeepValuesCodesOrNumbers) {
  const QuantizedTensor x(Tensor::of_ints(DType::int8, {2}, {-128, 5}),
                          QuantParams::per_tensor(2, 1));
  const auto codes = [](const QuantizedTensor& tensor) { return tensor.codes().to_ints(); };
  EXPECT_EQ(codes(compute(Convert{}, {x}, {DType::uint8, QuantParams::per_tensor(4, 9)})),
            (Ints{0, 11}));
  EXPECT_EQ(codes(compute(Reinterpret{}, {x}, {DType::int8})), (Ints{-128, 5}));
  EXPECT_EQ(codes(compute(Cast{}, {x}, {DType::uint8})), (Ints{128, 5}));
  const Tensor reals = floats({4}, {-1.9F, 0.5F, 1e20F, not_a_number()});
  EXPECT_EQ(codes(compute(Cast{}, {reals}, {DType::int32})), (Ints{-1, 0, INT32_MAX, 0}));
  EXPECT_EQ(codes(compute(Cast{}, {reals}, {DType::boolean})), (Ints{1, 1, 1, 1}));
  EXPECT_EQ(codes(compute(Lookup{}, {x, counting({256})}, {DType::int32})), (Ints{128, 5}));
}

TEST(Reduce, MatchesFloat64) {
  Random random(2);
  for (int round = 0; round < 80; ++round) {
    const auto kind = static_cast<Reduce::Kind>(round % 4);
    const auto x = random_reals(random, any_real_type(random), {3, 2, 4});
    const Doubles values = doubles(x);
    Doubles expected;
    for (int kept = 0; kept < 2; ++kept) {
      Doubles terms;
      for (int i = 0; i < 12; ++i) terms.push_back(values[i / 4 * 8 + kept * 4 + i % 4]);
      std::sort(terms.begin(), terms.end());
      const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
      expected.push_back(Doubles{sum, sum / 12, terms.back(), terms.front()}[round % 4]);
    }
    const auto result = compute(Reduce{kind, {}, false}, {x, int32_list({-1, 0, 2})},
                                random_encoding(random, any_real_type(random), 20));
    ASSERT_EQ(result.codes().shape(), Shape{2});
    ASSERT_TRUE(close_to(result, expected, 2e-5)) << round;
  }
}

TEST(Reduce, FoldsIntegersAndBooleans) {
  const Reduce product{.kind = Reduce::Kind::product, .no_axes = Reduce::NoAxes::all};
  EXPECT_EQ(compute(product, {int32_list({-3, 5, 7})}, {DType::int32}).codes(), int32_list({-105}));
  const Tensor flags = bools({2, 2}, {1, 0, 1, 1});
  EXPECT_EQ(compute(Reduce{Reduce::Kind::min, {1}}, {flags}, {DType::boolean}).codes(),
            bools({2, 1}, {0, 1}));
}

TEST(ArgExtreme, BreaksTiesAndHeedsANegativeScale) {
  const Tensor codes = Tensor::of_ints(DType::int8, {4}, {5, -2, 5, -2});
  const auto place = [&](const ArgExtreme& layer, float scale) {
    return compute(layer, {{codes, QuantParams::per_tensor(scale)}}, {DType::int64})
        .codes()
        .to_ints()[0];
  };
  EXPECT_EQ(place({}, 1), 0);
  EXPECT_EQ(place({.last_of_equals = true}, 1), 2);
  EXPECT_EQ(place({.smallest = true}, 1), 1);
  EXPECT_EQ(place({}, -1), 1);
}

TEST(Softmax, MatchesFloat64AlongAnInnerAxis) {
  Random random(3);
  for (int round = 0; round < 40; ++round) {
    const Softmax layer{.axis = 0, .beta = random.real(0, 3), .logarithmic = random.flip()};
    const auto x = random_reals(random, any_real_type(random), {37, 2});
    Doubles expected = doubles(x);
    double sums[2] = {};
    for (int i = 0; i < 74; ++i) sums[i % 2] += expected[i] = std::exp(expected[i] * layer.beta);
    for (int i = 0; i < 74; ++i) {
      expected[i] =
          layer.logarithmic ? std::log(expected[i] / sums[i % 2]) : expected[i] / sums[i % 2];
    }
    ASSERT_TRUE(close_to(compute(layer, {x}), expected, layer.logarithmic ? 5e-6 : 5e-7));
  }
  EXPECT_EQ(doubles(compute(Softmax{}, {floats({3}, {1e30F, -infinity, 1e30F})})),
            (Doubles{0.5, 0, 0.5}));
}

TEST(Normalization, ScalesByDeviationRootMeanSquareOrLength) {
  using Kind = Normalization::Kind;
  const Tensor x = floats({2, 2}, {1, 7, 0, 0});
  EXPECT_TRUE(close_to(compute(Normalization{Kind::standard, -1, -1, 16},
                               {x, floats({2}, {1, 2}), floats({2, 1}, {10, 20})}),
                       {9.4, 11.2, 20, 20}, 1e-6));
  EXPECT_TRUE(close_to(compute(Normalization{Kind::rms}, {x}), {0.2, 1.4, 0, 0}, 1e-6));
  EXPECT_TRUE(close_to(compute(Normalization{Kind::l2, 0, 0}, {x}), {1, 1, 0, 0}, 1e-6));
}

TEST(Pooling, MatchesFloat64AtTheEdges) {
  Random random(4);
  for (int round = 0; round < 150; ++round) {
    const std::int64_t size = random.integer(2, 4);
    const std::int64_t stride = random.integer(1, 3);
    const std::int64_t pad = random.integer(0, size - 1);
    const Pooling layer{random.pick({Pooling::Kind::max, Pooling::Kind::average}),
                        {{size}, {stride}, {}, {pad}, {1}},
                        random.flip(),
                        random.flip()};
    const auto x = random_reals(random, any_real_type(random), {1, 7, 1});
    const Doubles values = doubles(x);
    Doubles expected;
    const std::int64_t overhang = layer.round_up ? stride - 1 : 0;
    for (std::int64_t start = -pad; start < 7 && start + size <= 8 + overhang; start += stride) {
      const auto first = values.begin() + std::max<std::int64_t>(start, 0);
      const auto end = values.begin() + std::min<std::int64_t>(start + size, 7);
      const std::int64_t count = layer.count_padding ? std::min(size, 8 - start) : end - first;
      expected.push_back(layer.kind == Pooling::Kind::max
                             ? *std::max_element(first, end)
                             : std::accumulate(first, end, 0.0) / static_cast<double>(count));
    }
    const Encoding output = random_encoding(random, any_real_type(random), 5);
    ASSERT_TRUE(close_to(compute(layer, {x}, output), expected, 2e-6)) << round;
  }
}

TEST(Resize, SamplesEachGrid) {
  using Grid = Resize::Grid;
  const auto resized = [](Resize::Mode mode, Grid grid, const QuantizedTensor& x) {
    return compute(Resize{.mode = mode, .grid = grid, .axes = {-1}, .sizes = {4}}, {x},
                   encoding_of(x));
  };
  const Tensor reals = floats({1, 2}, {0, 12});
  for (const QuantizedTensor& x :
       {QuantizedTensor(reals), quantize(reals, DType::int8, QuantParams::per_tensor(0.5F, -9))}) {
    EXPECT_TRUE(close_to(resized(Resize::Mode::linear, Grid::asymmetric, x), {0, 6, 12, 12}, 1e-6));
    EXPECT_TRUE(
        close_to(resized(Resize::Mode::linear, Grid::align_corners, x), {0, 4, 8, 12}, 1e-6));
    EXPECT_TRUE(close_to(resized(Resize::Mode::linear, Grid::half_pixel, x), {0, 3, 9, 12}, 1e-6));
    EXPECT_TRUE(close_to(resized(Resize::Mode::nearest, Grid::asymmetric, x), {0, 0, 12, 12}, 0));
    EXPECT_TRUE(close_to(resized(Resize::Mode::nearest, Grid::half_pixel, x), {0, 0, 0, 12}, 0));
  }
  EXPECT_TRUE(fails_with([&] { compute(Resize{.scales = {1, -2}}, {reals}); }, "a scale is -2"));
}

TEST(FilteredResize, FollowsAParabolaWithTheCatmullRomCubic) {
  const FilteredResize layer{{.sizes = {2, 12}}, true, -0.5F};
  const Doubles fine = doubles(compute(layer, {floats({1, 6}, {0, 1, 4, 9, 16, 25})}));
  for (int i = 2; i <= 8; ++i) EXPECT_NEAR(fine[12 + i], i * i / 4.0, 1e-5);
  EXPECT_NEAR(fine[1], (-0 + 9 * 0 + 9 * 1 - 4) / 16.0, 1e-6);  // the edge is repeated
}

TEST(FilteredResize, WidensItsFilterToShrink) {
  FilteredResize layer{.geometry = {.grid = Resize::Grid::half_pixel, .scales = {0.5F}},
                       .cubic = false,
                       .antialias = true};
  const Tensor x = floats({4}, {56, 0, 0, 112});  // the weights are 1, 3, 3, 1
  EXPECT_TRUE(close_to(compute(layer, {x}), {28, 56}, 1e-5));
  layer.skips_outside = true;
  EXPECT_TRUE(close_to(compute(layer, {quantize(x, DType::int8, QuantParams::per_tensor(2))}),
                       {24, 48}, 1e-5));
  layer.geometry.sizes = {2};
  layer.geometry.scales = {1e-38F};  // would ask for a filter without end
  EXPECT_EQ(compute(layer, {x}).codes().shape(), Shape{2});
}

}  // namespace
}  // namespace kvant::core::testing
