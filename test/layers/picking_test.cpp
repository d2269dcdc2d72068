#include <algorithm>
#include <numeric>

#include "layers/detection/detection.h"
#include "layers/math/compare.h"
#include "layers/math/top_k.h"
#include "layers/shape/gather.h"
#include "layers/shape/shape_of.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

Tensor picked(const Layer& layer, const std::vector<QuantizedTensor>& inputs,
              DType dtype = DType::int32) {
  return compute(layer, inputs, {dtype}).codes();
}

TEST(Gather, PicksAlongAnAxisWithinBatches) {
  const Tensor table = counting({2, 3});
  EXPECT_EQ(picked(Gather{}, {table, int32s({}, {-1})}), int32_list({3, 4, 5}));
  EXPECT_EQ(picked(Gather{1}, {table, int32s({1, 2}, {2, 0})}), int32s({2, 1, 2}, {2, 0, 5, 3}));
  EXPECT_EQ(picked(Gather{1, 1}, {table, int32s({2, 1}, {2, 0})}), int32s({2, 1}, {2, 3}));
  EXPECT_EQ(picked(GatherNd{}, {table, int32s({2, 2}, {1, -1, 0, 1})}), int32_list({5, 1}));
  EXPECT_EQ(picked(GatherNd{1}, {table, int32s({2, 1}, {1, 0})}), int32_list({1, 3}));
  EXPECT_EQ(picked(GatherElements{0}, {table, int32s({2, 2}, {1, 0, -2, 1})}),
            int32s({2, 2}, {3, 1, 0, 4}));
  EXPECT_EQ(picked(GatherElements{1}, {table, int32s({2, 1}, {2, 1})}), int32s({2, 1}, {2, 4}));
}

TEST(Gather, ChecksIndexesWhileRunning) {
  for (const Layer& layer : std::vector<Layer>{Gather{}, GatherNd{}, GatherElements{}}) {
    for (const std::int64_t index : {3, -4}) {
      EXPECT_TRUE(fails_with([&] { picked(layer, {counting({3}), int32_list({index})}); },
                             text("the index ", index, " is outside an axis of 3")));
    }
  }
  for (const Layer& layer : std::vector<Layer>{Gather{.wraps = false}, GatherNd{.wraps = false}}) {
    EXPECT_TRUE(fails_with([&] { picked(layer, {counting({3}), int32_list({-1})}); },
                           "the index -1 is outside an axis of 3"));
  }
  EXPECT_TRUE(fails_with([] { picked(Gather{1, 1}, {counting({2, 3}), counting({3})}); },
                         "do not share 1 batch axes"));
  EXPECT_TRUE(fails_with([] { picked(GatherElements{}, {counting({2, 3}), counting({1, 4})}); },
                         "do not fit"));
}

TEST(Gather, DequantizesOnlyWhatItPicks) {
  Random random(1);
  const Shape shape = {4, 5};
  const auto scales = [&](std::int64_t count) {
    return random.tensor(DType::float32, {count}).to_floats();
  };
  const std::vector<QuantizedTensor> tables = {
      random.tensor(DType::float16, shape),
      random_reals(random, DType::uint8, shape),
      {random.tensor(DType::int8, shape), QuantParams::per_axis(0, scales(4), {1, 2, 3, 4})},
      {random.tensor(DType::int16, shape), QuantParams::per_axis(1, scales(5))},
      {random.tensor(DType::int4, shape), QuantParams::per_block(1, 2, scales(12))},
      {random.tensor(DType::uint4, shape), QuantParams::per_block(0, 3, scales(10), {8})}};
  const Tensor indexes = int32_list({3, 0, 3});
  for (const QuantizedTensor& table : tables) {
    for (const std::int64_t axis : {0, 1}) {
      EXPECT_TRUE(identical(compute(Gather{axis}, {table, indexes}),
                            compute(Gather{axis}, {dequantize(table), indexes})));
    }
  }
  const Encoding codes = encoding_of(tables[1]);
  EXPECT_TRUE(
      identical(compute(Gather{}, {tables[2], indexes}, codes),
                requantize(compute(Gather{}, {tables[2], indexes}), codes.dtype, codes.quant)));
}

TEST(ShapeOf, GivesSizesCountAndRank) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_EQ(picked(ShapeOf{.start = -2}, {x}), int32_list({3, 4}));
  EXPECT_EQ(picked(ShapeOf{.start = 2, .end = 1}, {x}), int32_list({}));
  EXPECT_EQ(picked(ShapeOf{ShapeOf::Result::count}, {x}), int32s({}, {24}));
  EXPECT_EQ(picked(ShapeOf{ShapeOf::Result::rank}, {x}), int32s({}, {3}));
}

TEST(Range, StopsShortOfItsLimit) {
  const auto range = [](std::int64_t start, std::int64_t limit, std::int64_t step) {
    const auto one = [](std::int64_t value) { return Tensor::of_ints(DType::int64, {}, {value}); };
    return picked(Range{}, {one(start), one(limit), one(step)}, DType::int64).to_ints();
  };
  EXPECT_EQ(range(10, 3, -3), (Ints{10, 7, 4}));
  EXPECT_EQ(range(2, 2, 1), Ints{});
  EXPECT_EQ(range(INT64_MIN, INT64_MAX, INT64_MAX), (Ints{INT64_MIN, -1, INT64_MAX - 1}));
  EXPECT_EQ(picked(Range{}, {floats({}, {1}), floats({}, {2}), floats({}, {0.5F})}, DType::float32),
            floats({2}, {1, 1.5F}));
  EXPECT_TRUE(fails_with([&] { range(0, 1, 0); }, "its step is 0"));
  EXPECT_TRUE(fails_with([&] { range(0, INT64_MAX, 1); }, "elements"));
}

TEST(Compare, BroadcastsAndKnowsNan) {
  const Tensor a = floats({4}, {0, 1, 2, not_a_number()});
  const QuantizedTensor one(Tensor::of_ints(DType::int8, {}, {7}),
                            QuantParams::per_tensor(0.25F, 3));
  const Ints expected[] = {{0, 1, 0, 0}, {1, 0, 1, 1}, {1, 0, 0, 0}, {1, 1, 0, 0},
                           {0, 0, 1, 0}, {0, 1, 1, 0}, {0, 1, 1, 1}, {1, 1, 1, 1}};
  for (std::size_t op = 0; op < std::size(expected); ++op) {
    EXPECT_EQ(picked(Compare{static_cast<Compare::Op>(op)}, {a, one}, DType::boolean),
              bools({4}, expected[op]));
  }
  const Tensor large = Tensor::of_ints(DType::int64, {2}, {INT64_MAX, INT64_MAX - 1});
  EXPECT_EQ(picked(Compare{}, {large, large.reshaped({2, 1})}, DType::boolean),
            bools({2, 2}, {1, 0, 0, 1}));
}

TEST(Select, BroadcastsAllThreeInputs) {
  Random random(2);
  for (int round = 0; round < 100; ++round) {
    const int width = random.pick({4, 4, 300});
    const auto shape = [&] {
      return Shape{random.pick({1, 2}), random.pick({1, 3}), random.pick({1, width})};
    };
    const Tensor condition = random.tensor(DType::boolean, shape());
    const auto a = random_reals(random, random.pick({DType::float32, DType::int8}), shape());
    const auto b = random_reals(random, DType::float32, shape());
    const QuantizedTensor result = compute(Select{}, {condition, a, b});
    const auto read = [&](const QuantizedTensor& from, std::int64_t element) {
      Ints place = place_in(result.codes().shape(), element);
      for (int axis = 0; axis < 3; ++axis) place[axis] %= from.codes().shape()[axis];
      return doubles(from)[element_at(from.codes().shape(), place)];
    };
    Doubles expected;
    for (std::int64_t i = 0; i < result.codes().count(); ++i) {
      expected.push_back(read(read(condition, i) != 0 ? a : b, i));
    }
    ASSERT_TRUE(close_to(result, expected, 1e-6));
  }
}

TEST(TopK, MatchesAStableSort) {
  Random random(3);
  for (int round = 0; round < 60; ++round) {
    const DType dtype = random.pick({DType::float32, DType::int8, DType::int64});
    const Tensor codes = random.tensor(dtype, {90, 1});
    const QuantizedTensor x(
        codes, dtype == DType::int8 ? QuantParams::per_tensor(random.real(-1, 1)) : QuantParams{});
    const TopK layer{random.integer(0, 90), 0, random.flip()};
    const Doubles values = doubles(x);
    Ints order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
      return layer.smallest ? values[a] < values[b] : values[a] > values[b];
    });
    order.resize(layer.count);
    const auto results = compute_all(layer, {x}, {encoding_of(x), {DType::int32}});
    ASSERT_EQ(results[1].codes().to_ints(), order);
    ASSERT_TRUE(identical(results[0], compute(Gather{}, {x, int32_list(order)}, encoding_of(x))));
  }
}

TEST(TopK, PutsNanFirstAndChecksItsCount) {
  const Tensor x = floats({2, 3}, {-0.0F, 0, not_a_number(), -infinity, 5, infinity});
  EXPECT_EQ(compute_all(TopK{2}, {x}, {{}, {DType::int32}})[1].codes(),
            int32s({2, 2}, {2, 0, 2, 1}));
  EXPECT_TRUE(
      fails_with([&] { compute_all(TopK{4}, {x}, {{}, {DType::int32}}); }, "cannot pick 4"));
}

// Box 1 covers half of box 0, with its corners the other way round; box 2 is apart.
std::vector<QuantizedTensor> suppressed(const NonMaxSuppression& layer, float limit, float floor,
                                        float sigma = 0) {
  return compute_all(layer,
                     {floats({1, 3, 4}, {0, 0, 2, 2, 2, 1, 0, 0, 5, 5, 6, 6}),
                      floats({1, 2, 3}, {0.9F, 0.8F, 0.7F, 0.1F, 0.6F, not_a_number()}),
                      int32s({}, {layer.most_per_class}), floats({}, {limit}), floats({}, {floor}),
                      floats({}, {sigma})},
                     {{DType::int64}, {DType::int32}, {}});
}

TEST(NonMaxSuppression, PicksByClassAndCountsItsRows) {
  const auto results = suppressed({.most_per_class = 2}, 0.4F, 0);
  EXPECT_EQ(results[0].codes().to_ints(), (Ints{0, 0, 0, 0, 0, 2, 0, 1, 1, 0, 0, 0}));
  EXPECT_EQ(results[1].codes(), int32s({}, {3}));
  const auto rows = [](const auto& found) { return found[1].codes().to_ints()[0]; };
  EXPECT_EQ(rows(suppressed({.most_per_class = 9}, 0.5F, 0)), 5);
  EXPECT_EQ(rows(suppressed({.most_per_class = 9, .skips_at_limit = true}, 0.5F, 0)), 3);
  EXPECT_EQ(rows(suppressed({.most_per_class = 9}, 0.5F, 0.7F)), 2);
}

TEST(NonMaxSuppression, LowersScoresWhenSoft) {
  // 0.8 * e^(-0.5 * 0.5^2 / 0.25)
  EXPECT_TRUE(close_to(suppressed({.most_per_class = 3}, 1, 0.2F, 0.25F)[2],
                       {0.9, 0.7, 0.4852245, 0.6, 0, 0}, 1e-6));
}

// The first two anchors coincide. The last box moves half its height down and doubles in width.
std::vector<QuantizedTensor> detections(DetectionPostProcess layer, DType score_type) {
  layer.classes = 2;
  layer.least_score = 0.25F;
  layer.code_scales = {10, 10, 5, 5};
  const Tensor scores = floats({1, 3, 3}, {1, 0.875F, 0, 1, 0.5F, 0.75F, 1, 0.125F, 0.25F});
  return compute_all(
      layer,
      {floats({1, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 3.465736F}),
       is_float(score_type) ? scores
                            : quantize(scores, score_type, QuantParams::per_tensor(0.125F, 9)),
       floats({3, 4}, {1, 1, 2, 2, 1, 1, 2, 2, 8, 8, 2, 2})},
      std::vector<Encoding>(4));
}

TEST(DetectionPostProcess, DecodesAndSuppressesByBoxOrByClass) {
  for (const DType dtype : {DType::float32, DType::uint8, DType::int8, DType::int16}) {
    const auto fast = detections({.most_detections = 3}, dtype);
    EXPECT_TRUE(close_to(fast[0], {0, 0, 2, 2, 8, 6, 10, 10, 0, 0, 0, 0}, 1e-5));
    EXPECT_EQ(doubles(fast[1]), (Doubles{0, 1, 0}));
    EXPECT_EQ(doubles(fast[2]), (Doubles{0.875, 0.25, 0}));
    EXPECT_EQ(doubles(fast[3]), Doubles{2});
    const auto regular = detections({.most_detections = 2, .per_class = true}, dtype);
    EXPECT_EQ(doubles(regular[1]), (Doubles{0, 1}));
    EXPECT_EQ(doubles(regular[2]), (Doubles{0.875, 0.75}));
    const auto both = detections({.most_detections = 2, .classes_per_detection = 2}, dtype);
    EXPECT_EQ(doubles(both[1]), (Doubles{0, 1, 1, 0}));
  }
  EXPECT_TRUE(
      fails_with([] { detections({.most_detections = 0}, DType::float32); }, "expected 1 to"));
}

}  // namespace
}  // namespace kvant::core::testing
