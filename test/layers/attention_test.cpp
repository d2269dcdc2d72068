#include "layers/nn/attention.h"

#include <cmath>

#include "layers/math/binary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/nn/softmax.h"
#include "layers/shape/update_cache.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

// Two items, four heads in two groups, three queries and seven keys.
class AttentionLayer : public ::testing::Test {
 protected:
  // What joins a score; minus infinity hides its key.
  using Addend = std::function<double(std::int64_t item, std::int64_t query, std::int64_t key)>;

  static double unless(bool hides) { return hides ? -infinity : 0; }

  // The definition, in float64.
  Doubles expected(double scale, const Addend& addend, double cap = 0) const {
    const Doubles queries = doubles(q);
    const Doubles keys = doubles(k);
    const Doubles values = doubles(v);
    Doubles result(std::size_t{24} * 6);
    for (std::int64_t row = 0; row < 24; ++row) {
      double total = 0;
      for (std::int64_t key = 0; key < 7; ++key) {
        const std::int64_t place = row / 6 * 7 + key;
        double score = 0;
        for (int i = 0; i < 5; ++i) score += queries[row * 5 + i] * keys[place * 5 + i] * scale;
        if (cap > 0) score = cap * std::tanh(score / cap);
        const double share = std::exp(score + addend(row / 12, row % 3, key));
        total += share;
        for (int i = 0; i < 6; ++i) result[row * 6 + i] += share * values[place * 6 + i];
      }
      for (int i = 0; i < 6 && total > 0; ++i) result[row * 6 + i] /= total;
    }
    return result;
  }

  Random random{3};
  Tensor q = random.tensor(DType::float32, {2, 4, 3, 5});
  Tensor k = random.tensor(DType::float32, {2, 2, 7, 5});
  Tensor v = random.tensor(DType::float32, {2, 2, 7, 6});
  Tensor shows_all = bools({}, {1});
};

TEST_F(AttentionLayer, ScalesCapsAndMasks) {
  const Tensor mask = random.tensor(DType::float32, {3, 7});
  const Addend masked = [addends = doubles(mask)](auto /*item*/, auto query, auto key) {
    return addends[query * 7 + key];
  };
  EXPECT_TRUE(close_to(compute(Attention{2, true, 1.5F}, {q, k, v, mask}),
                       expected(2 / std::sqrt(5.0), masked, 1.5), 1e-5));
}

TEST_F(AttentionLayer, HasTheBitsOfMatMulsAndASoftmax) {
  q = random.tensor(DType::float32, {2, 2, 3, 5});
  const QuantizedTensor products = compute(MatMul{.transpose_right = true}, {q, k});
  EXPECT_TRUE(identical(compute(Attention{0.3F}, {q, k, v}),
                        compute(MatMul{}, {compute(Softmax{.beta = 0.3F}, {products}), v})));
  const Tensor mask = random.tensor(DType::float32, {2, 1, 1, 7});
  const QuantizedTensor scores = compute(
      Binary{}, {compute(Binary{BinaryOp::multiply}, {products, floats({}, {0.3F})}), mask});
  EXPECT_TRUE(identical(compute(Attention{0.3F}, {q, k, v, mask}),
                        compute(MatMul{}, {compute(Softmax{}, {scores}), v})));
}

TEST_F(AttentionLayer, PutsCausalQueriesAtTheLastKeysInUse) {
  // The second item has fewer keys than queries.
  const Addend visible = [](auto item, auto query, auto key) {
    const std::int64_t position = item == 0 ? 3 + query : query;
    return unless(key > position || key <= position - 2 || key >= (item == 0 ? 6 : 2));
  };
  EXPECT_TRUE(close_to(
      compute(Attention{.causal = true, .window = 2}, {q, k, v, shows_all, int32_list({6, 2})}),
      expected(1, visible), 1e-5));
}

TEST_F(AttentionLayer, TakesAnyLengthsAndPositions) {
  const Tensor lengths = Tensor::of_ints(DType::int64, {2}, {INT64_MAX, INT64_MIN});
  const Tensor positions = Tensor::of_ints(DType::int64, {3}, {INT64_MIN, 4, INT64_MAX});
  const Addend visible = [](auto item, auto query, auto key) {
    return unless(item == 1 || query == 0 || (query == 1 && key > 4));
  };
  EXPECT_TRUE(close_to(compute(Attention{.causal = true}, {q, k, v, shows_all, lengths, positions}),
                       expected(1, visible), 1e-5));
}

TEST_F(AttentionLayer, ReadsNothingBeforeOrPastWhatItSees) {
  const Doubles result = expected(
      1, [](auto /*item*/, auto /*query*/, auto key) { return unless(key != 2 && key != 4); });
  for (const Tensor& x : {k, v}) {
    for (std::int64_t i = 0; i < x.count(); ++i) {
      const std::int64_t key = i / x.shape()[3] % 7;
      if (key < 2 || key > 4) x.data<float>()[i] = not_a_number();
    }
  }
  EXPECT_TRUE(
      close_to(compute(Attention{}, {q, k, v, bools({7}, {0, 0, 1, 0, 1, 0, 1}), int32_list({6})}),
               result, 1e-5));
}

TEST_F(AttentionLayer, GivesZerosWithoutKeys) {
  const Tensor none(DType::float32, {2, 2, 0, 5});
  EXPECT_TRUE(identical(compute(Attention{}, {q, none, none}), Tensor(DType::float32, q.shape())));
}

TEST_F(AttentionLayer, RefusesWhatDoesNotFit) {
  const auto refuses = [](const Attention& layer, const std::vector<QuantizedTensor>& inputs,
                          std::string_view words) {
    return fails_with([&] { compute(layer, inputs); }, words);
  };
  EXPECT_TRUE(refuses({}, {q, v, v}, "do not fit"));
  EXPECT_TRUE(refuses({}, {q, k, q}, "do not fit"));
  EXPECT_TRUE(refuses({}, {k, q, q}, "no whole groups"));
  EXPECT_TRUE(refuses({}, {q.reshaped({8, 3, 5}), k, v}, "[items, heads, sequence, width]"));
  EXPECT_TRUE(refuses({}, {q, k, v, bools({2}, {1, 1})}, "its mask"));
  EXPECT_TRUE(refuses({}, {q, k, v, shows_all, int32_list({1, 2, 3})}, "its lengths"));
  EXPECT_TRUE(refuses({.causal = true}, {q, k, v, shows_all, int32_list({1}), floats({}, {1})},
                      "its positions"));
  EXPECT_TRUE(refuses({.window = 2}, {q, k, v}, "not causal"));
  EXPECT_TRUE(refuses({.causal = true, .window = -1}, {q, k, v}, "its window"));
  EXPECT_TRUE(refuses({.scale = infinity}, {q, k, v}, "its scale"));
  EXPECT_TRUE(refuses({.soft_cap = -1}, {q, k, v}, "its soft cap"));
}

TEST(RotaryEmbeddingLayer, TurnsPairsAndCopiesTheRest) {
  const Tensor x = floats({2, 5}, {1, 2, 3, 4, 5, 1, 0, 0, 1, 6});
  // A quarter turn for the first pair, and a half for the second.
  const Tensor cosines = floats({2}, {0, -1});
  const Tensor sines = floats({2}, {1, 0});
  EXPECT_TRUE(close_to(compute(RotaryEmbedding{}, {x, cosines, sines}),
                       {-3, -2, 1, -4, 5, 0, 0, 1, -1, 6}, 0));
  EXPECT_TRUE(close_to(compute(RotaryEmbedding{.interleaved = true}, {x, cosines, sines}),
                       {-2, 1, -3, -4, 5, 0, 1, 0, -1, 6}, 0));
  EXPECT_TRUE(close_to(compute(RotaryEmbedding{.has_angle_per_element = true},
                               {x, floats({2, 2}, {2, 3, 0, 0}), floats({2, 2}, {1, 0, 5, 7})}),
                       {0, 6, 3, 4, 5, 0, 7, 0, 1, 6}, 0));
}

TEST(RotaryEmbeddingLayer, RefusesTablesThatDoNotFit) {
  const auto refuses = [](const RotaryEmbedding& layer, const Shape& cosines, const Shape& sines,
                          std::string_view words) {
    const std::vector<QuantizedTensor> inputs = {Tensor(DType::float32, {2, 5}),
                                                 Tensor(DType::float32, cosines),
                                                 Tensor(DType::float32, sines)};
    return fails_with([&] { compute(layer, inputs); }, words);
  };
  EXPECT_TRUE(refuses({}, {3}, {3}, "cannot turn"));
  EXPECT_TRUE(refuses({}, {2}, {2, 2}, "cannot turn"));
  EXPECT_TRUE(refuses({.has_angle_per_element = true}, {3}, {3}, "cannot turn"));
  EXPECT_TRUE(refuses({}, {3, 2}, {3, 2}, "broadcast"));
}

TEST(UpdateCacheLayer, WritesEachItemFromItsOwnStart) {
  const auto updated = [](const Ints& starts) {
    return compute(UpdateCache{-1},
                   {counting({2, 2, 3}), int32s({2, 2, 1}, {-1, -2, -3, -4}), int32_list(starts)},
                   DType::int32);
  };
  EXPECT_TRUE(
      identical(updated({2, 0}), int32s({2, 2, 3}, {0, 1, -1, 3, 4, -2, -3, 7, 8, -4, 10, 11})));
  EXPECT_TRUE(
      identical(updated({1}), int32s({2, 2, 3}, {0, -1, 2, 3, -2, 5, 6, -3, 8, 9, -4, 11})));
  EXPECT_TRUE(fails_with([&] { updated({0, 3}); }, "from the index 3 into a cache that holds 3"));
  EXPECT_TRUE(fails_with([&] { updated({-1}); }, "from the index -1"));
  EXPECT_TRUE(fails_with([&] { updated({0, 0, 0}); }, "its starts"));
}

}  // namespace
}  // namespace kvant::core::testing
