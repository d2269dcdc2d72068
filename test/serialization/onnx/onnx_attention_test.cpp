#include <cmath>

#include "layers/nn/normalization.h"
#include "test/serialization/onnx/onnx_writer.h"

namespace kvant::core::testing {
namespace {

using Names = OnnxWriter::Names;

constexpr std::int64_t width = 4;  // of a head

// From [batch, heads, sequence, width] to [batch, sequence, heads * width].
Tensor with_joined_heads(const Tensor& x) {
  return x.transposed({0, 2, 1, 3}).reshaped({x.shape()[0], x.shape()[2], x.shape()[1] * width});
}

Tensor narrowed(const Shape& shape, const Doubles& values) {
  return floats(shape, std::vector<float>(values.begin(), values.end()));
}

// Tokens `first` to `end` of [batch, heads, sequence, width].
Tensor tokens_of(const Tensor& x, std::int64_t first, std::int64_t end) {
  Doubles part;
  const Doubles all = doubles(x);
  for (std::int64_t i = 0; i < x.count(); ++i) {
    const std::int64_t token = i / width % x.shape()[2];
    if (token >= first && token < end) part.push_back(all[i]);
  }
  return narrowed(x.shape().with(2, end - first), part);
}

// Attention by its definition, in float64, over six tokens of which the last two are new.
class OnnxAttention : public ::testing::Test {
 protected:
  using Visible = std::function<bool(std::int64_t query, std::int64_t key)>;

  static bool is_not_later(std::int64_t query, std::int64_t key) { return key <= query; }

  static Tensor attended(const Tensor& q, const Tensor& k, const Tensor& v, const Visible& sees,
                         double sink_weight = 0) {
    const Doubles queries = doubles(q);
    const Doubles keys = doubles(k);
    const Doubles values = doubles(v);
    Doubles result(queries.size());
    for (std::int64_t row = 0; row < q.count() / width; ++row) {
      const std::int64_t start = row / 6 / (q.shape()[1] / k.shape()[1]) * 6 * width;
      double total = sink_weight;
      for (std::int64_t key = 0; key < 6; ++key) {
        if (!sees(row % 6, key)) continue;
        double score = 0;
        for (int i = 0; i < width; ++i)
          score += queries[row * width + i] * keys[start + key * width + i];
        total += std::exp(score / 2);
        for (int i = 0; i < width; ++i)
          result[row * width + i] += std::exp(score / 2) * values[start + key * width + i];
      }
      for (int i = 0; i < width && total > 0; ++i) result[row * width + i] /= total;
    }
    return narrowed(q.shape(), result);
  }

  // Each pair is turned by the angle for its token.
  Tensor turned(const Tensor& x, bool interleaved) const {
    Doubles result = doubles(x);
    for (std::int64_t i = 0; i < x.count() / 2; ++i) {
      const std::int64_t first = interleaved ? 2 * i : i / 2 * width + i % 2;
      double& a = result[first];
      double& b = result[first + (interleaved ? 1 : 2)];
      const double cosine = doubles(cosines)[i % 12];
      const double sine = doubles(sines)[i % 12];
      std::tie(a, b) = std::pair(a * cosine - b * sine, a * sine + b * cosine);
    }
    return narrowed(x.shape(), result);
  }

  static Tensor past(const Tensor& x) { return tokens_of(x, 0, 4); }
  static Tensor fresh(const Tensor& x) { return with_joined_heads(tokens_of(x, 4, 6)); }

  // An input whose sizes are all dynamic.
  std::string given(const Tensor& x) {
    inputs.push_back(x);
    return model.input(text("x", inputs.size()), x.dtype(), Ints(x.shape().rank(), -1));
  }

  void expect_outputs(const Names& names, const std::vector<Tensor>& expected, int opset = 23) {
    for (const std::string& name : names) model.output(name);
    const auto outputs = run_graph(model.imported(opset), inputs);
    for (std::size_t i = 0; i < names.size(); ++i) {
      EXPECT_EQ(outputs[i].codes().shape(), expected[i].shape()) << names[i];
      EXPECT_TRUE(close_to(outputs[i], doubles(expected[i]), 1e-3)) << names[i];
    }
  }

  Random random{6};
  Tensor q = random.tensor(DType::float32, {2, 4, 6, width});
  Tensor k = random.tensor(DType::float32, {2, 2, 6, width});
  Tensor v = random.tensor(DType::float32, {2, 2, 6, width});
  Tensor cosines = random.tensor(DType::float32, {6, 2});
  Tensor sines = random.tensor(DType::float32, {6, 2});
  const Names with_cache = {"result", "keys", "values"};
  OnnxWriter model;
  std::vector<Tensor> inputs;
};

TEST_F(OnnxAttention, ExtendsACacheCausally) {
  model.node(
      "Attention",
      {given(fresh(q)), given(fresh(k)), given(fresh(v)), "", given(past(k)), given(past(v))},
      {{"q_num_heads", 4}, {"kv_num_heads", 2}, {"is_causal", 1}}, with_cache);
  expect_outputs(with_cache, {fresh(attended(q, k, v, is_not_later)), k, v});
}

TEST_F(OnnxAttention, GivesZeroToAQueryThatSeesNoKey) {
  const Visible is_earlier = [](std::int64_t query, std::int64_t key) { return key < query; };
  Ints mask(36);
  for (int i = 0; i < 36; ++i) mask[i] = is_earlier(i / 6, i % 6) ? 1 : 0;
  expect_outputs(
      {model.node("Attention", {given(q), given(k), given(v), given(bools({6, 6}, mask))})},
      {attended(q, k, v, is_earlier)});
}

TEST_F(OnnxAttention, HidesTheKeysPastAShortMaskFromOpset24) {
  const auto masked = [&](const Tensor& mask) {
    return model.node("Attention", {given(q), given(k), given(v), given(mask)});
  };
  const auto first_keys = [&](std::int64_t count) {
    return attended(q, k, v, [&](std::int64_t /*query*/, std::int64_t key) { return key < count; });
  };
  expect_outputs({masked(bools({1, 1}, {1})), masked(floats({1, 4}, {0, 0, 0, 0}))},
                 {first_keys(1), first_keys(4)}, 24);
}

TEST_F(OnnxAttention, SeesAWindowOnEitherSide) {
  Names names;
  std::vector<Tensor> expected;
  for (const Ints& sides : {Ints{2, 1}, Ints{-1, 1}, Ints{1, -1}, Ints{0, 0}}) {
    names.push_back(model.node("Attention", {given(q), given(k), given(v)},
                               {{"left_window_size", static_cast<int>(sides[0])},
                                {"right_window_size", static_cast<int>(sides[1])}}));
    expected.push_back(attended(q, k, v, [&](std::int64_t query, std::int64_t key) {
      return (sides[0] < 0 || key >= query - sides[0]) && (sides[1] < 0 || key <= query + sides[1]);
    }));
  }
  expect_outputs(names, expected, 25);
}

TEST_F(OnnxAttention, ReadsTheUsedPartOfAScatteredCache) {
  const auto both = [&](std::int64_t count) {
    return given(Tensor::of_ints(DType::int64, {2}, {count, count}));
  };
  const auto cache = [&](const Tensor& x) {
    std::vector<float> stale = x.to_floats();
    for (std::size_t i = 0; i < stale.size(); ++i) stale[i] += i / width % 6 >= 2 ? 9 : 0;
    return model.node("TensorScatter",
                      {given(floats(x.shape(), stale)), given(tokens_of(x, 2, 4)), both(2)});
  };
  const Names operands = {given(tokens_of(q, 2, 4)), cache(k), cache(v), "", "", "", both(4)};
  const Visible is_used = [](std::int64_t /*query*/, std::int64_t key) { return key < 4; };
  expect_outputs(
      {model.node("Attention", operands, {{"is_causal", 1}}), model.node("Attention", operands)},
      {tokens_of(attended(q, k, v, is_not_later), 2, 4),
       tokens_of(attended(q, k, v, is_used), 2, 4)},
      24);
}

TEST_F(OnnxAttention, TakesAScaleOfZeroAtItsWord) {
  const Visible sees_all = [](std::int64_t /*query*/, std::int64_t /*key*/) { return true; };
  expect_outputs({model.node("Attention", {given(q), given(k), given(v)}, {{"scale", 0.0F}})},
                 {attended(Tensor(DType::float32, q.shape()), k, v, sees_all)});
}

TEST_F(OnnxAttention, NeverShowsThePaddingOfAPrompt) {
  const std::string result = model.node(
      "com.microsoft.GroupQueryAttention",
      {given(with_joined_heads(q)), given(with_joined_heads(k)), given(with_joined_heads(v)), "",
       "", given(int32_list({2, 2})), model.code(DType::int32, 6)},
      {{"num_heads", 4}, {"kv_num_heads", 2}, {"local_window_size", 3}});
  const Visible is_near = [](std::int64_t query, std::int64_t key) {
    return key <= 2 && key <= query && key > query - 3;
  };
  expect_outputs({result}, {with_joined_heads(attended(q, k, v, is_near))});
}

TEST_F(OnnxAttention, UnpacksHeadsAndReadsMasksOfComputedRank) {
  const auto computed = [&](const Tensor& x) {
    return model.node("Reshape", {given(x), model.list(x.shape().dims())});
  };
  const auto packed = [&](const Names& parts) {
    Names pieces;
    for (const std::string& part : parts) {
      const std::string swapped = model.node("Transpose", {part}, {{"perm", Ints{0, 2, 1, 3}}});
      pieces.push_back(model.node("Unsqueeze", {swapped, model.list({3})}));
    }
    return model.node("Concat", pieces, {{"axis", 3}});
  };
  const auto attend = [&](Names operands, const Ints& mask) {
    operands.resize(4);
    operands.push_back(computed(int32_list(mask)));
    return model.node("com.microsoft.MultiHeadAttention", operands, {{"num_heads", 2}});
  };
  const auto keys_within = [&](std::int64_t first, std::int64_t end) {
    return with_joined_heads(attended(v, k, v, [&](std::int64_t /*query*/, std::int64_t key) {
      return key >= first && key < end;
    }));
  };
  const std::string queries = given(with_joined_heads(v));
  expect_outputs({attend({queries, computed(k), computed(v)}, {4, 4}),
                  attend({queries, packed({given(k), given(v)})}, {5, 5, 2, 2}),
                  attend({packed({given(v), given(k), given(v)})}, {3, 3, 0, 6, 12, 0, 6, 12})},
                 {keys_within(0, 4), keys_within(2, 5), keys_within(0, 3)});
}

TEST_F(OnnxAttention, GroupsTakeSinksPositionsNormsAndDefaults) {
  const auto attend = [&](const Names& more, OnnxWriter::Attributes attributes) {
    Names operands = {given(with_joined_heads(q)),
                      given(with_joined_heads(k)),
                      given(with_joined_heads(v)),
                      "",
                      "",
                      given(int32_list({5, 5})),
                      given(int32s({}, {6}))};
    operands.insert(operands.end(), more.begin(), more.end());
    attributes.insert(attributes.end(), {{"num_heads", 4}, {"kv_num_heads", 2}});
    return model.node("com.microsoft.GroupQueryAttention", operands, attributes);
  };
  const auto normalized = [](const Tensor& x) {
    return compute(Normalization{.kind = Normalization::Kind::rms, .epsilon = 1e-6F}, {x}).codes();
  };
  const auto later = [&](const Tensor& table) {
    return model.node("Pad", {model.constant(table), model.list({3, 0, 0, 0})});
  };
  const Visible is_near = [](std::int64_t query, std::int64_t key) {
    return key <= query && key > query - 2;
  };
  const std::string ones = given(floats({width}, {1, 1, 1, 1}));
  const std::string threes = given(Tensor::of_ints(DType::int64, {2, 6}, Ints(12, 3)));
  expect_outputs(
      {attend({}, {{"causal", 0}, {"k_quant_type", "NONE"}, {"sliding_window_cache", 0}}),
       attend({"", "", "", "", ones}, {{"local_window_size", 2}}),
       attend({}, {{"smooth_softmax", 1}}),
       attend({later(cosines), later(sines), threes}, {{"do_rotary", 1}}),
       attend({"", "", "", "", "", "", "", ones, ones}, {})},
      {with_joined_heads(attended(q, k, v, [](std::int64_t, std::int64_t) { return true; })),
       with_joined_heads(attended(q, k, v, is_near, std::exp(1.0))),
       with_joined_heads(attended(q, k, v, is_not_later, 1)),
       with_joined_heads(attended(turned(q, false), turned(k, false), v, is_not_later)),
       with_joined_heads(attended(normalized(q), normalized(k), v, is_not_later))});
}

TEST_F(OnnxAttention, RefusesHeadsThatMakeNoWholeGroups) {
  const std::string three_heads = given(random.tensor(DType::float32, {2, 3, 6, width}));
  model.output(model.node("Attention", {given(q), three_heads, three_heads}));
  EXPECT_TRUE(fails_with([&] { run_graph(model.imported(23), inputs); }, "no whole groups"));
}

TEST_F(OnnxAttention, MasksPaddingInMultipleHeads) {
  q = random.tensor(DType::float32, k.shape());
  model.node("com.microsoft.MultiHeadAttention",
             {given(fresh(q)), given(fresh(k)), given(fresh(v)), "", given(int32_list({5, 5})), "",
              given(past(k)), given(past(v))},
             {{"num_heads", 2}}, with_cache);
  const Visible is_real = [](std::int64_t /*query*/, std::int64_t key) { return key < 5; };
  expect_outputs(with_cache, {fresh(attended(q, k, v, is_real)), k, v});
}

TEST_F(OnnxAttention, ShowsEveryKeyToTheLastOfUnidirectionalQueries) {
  q = random.tensor(DType::float32, k.shape());
  Names names;
  std::vector<Tensor> expected;
  for (const std::int64_t queries : {1, 3}) {
    const auto first = [&](const Tensor& x) { return with_joined_heads(tokens_of(x, 0, queries)); };
    names.push_back(
        model.node("com.microsoft.MultiHeadAttention",
                   {given(first(q)), given(with_joined_heads(k)), given(with_joined_heads(v))},
                   {{"num_heads", 2}, {"unidirectional", 1}}));
    expected.push_back(first(attended(q, k, v, [&](std::int64_t query, std::int64_t key) {
      return key <= query || query == queries - 1;
    })));
  }
  expect_outputs(names, expected);
}

TEST_F(OnnxAttention, KeepsKeysAndValuesStackedAfterProjecting) {
  // The weights pass the input on as queries, keys and values.
  std::vector<float> weights(std::size_t{8} * 24);
  for (int i = 0; i < 24; ++i) weights[i % 8 * 24 + i] = 1;
  const auto twice = [](const Tensor& x) {
    Doubles both = doubles(x);
    for (const double value : doubles(x)) both.push_back(value);
    return narrowed({2, 2, 2, x.shape()[2], width}, both);
  };
  const Names outputs = model.node(
      "com.microsoft.Attention",
      {given(fresh(k)), model.constant(floats({8, 24}, weights)), "", "", given(twice(past(k)))},
      {{"num_heads", 2}, {"unidirectional", 1}}, {"result", "present"});
  expect_outputs(outputs, {fresh(attended(k, k, k, is_not_later)), twice(k)});
}

TEST_F(OnnxAttention, RotatesAndGrowsTheCacheOfGroupedQueries) {
  const Tensor keys = turned(k, false);
  model.node("com.microsoft.GroupQueryAttention",
             {given(fresh(q)), given(fresh(k)), given(fresh(v)), given(past(keys)), given(past(v)),
              given(int32_list({5, 5})), model.code(DType::int32, 6), model.constant(cosines),
              model.constant(sines)},
             {{"num_heads", 4}, {"kv_num_heads", 2}, {"do_rotary", 1}}, with_cache);
  expect_outputs(with_cache, {fresh(attended(turned(q, false), keys, v, is_not_later)), keys, v});
}

TEST_F(OnnxAttention, WritesIntoALongerCacheAndSeesOnlyAWindow) {
  const auto third = [](const Tensor& x) { return with_joined_heads(tokens_of(x, 2, 3)); };
  const std::string packed =
      model.node("Concat", {given(third(q)), given(third(k)), given(third(v))}, {{"axis", 2}});
  std::vector<float> stale = v.to_floats();
  for (std::size_t i = 0; i < stale.size(); ++i) stale[i] += i / width % 6 == 2 ? 9 : 0;
  model.node("com.microsoft.GroupQueryAttention",
             {packed, "", "", given(k), given(floats(v.shape(), stale)), given(int32_list({2, 2})),
              model.code(DType::int32, 3)},
             {{"num_heads", 4}, {"kv_num_heads", 2}, {"local_window_size", 2}}, with_cache);
  const Visible is_near = [](std::int64_t query, std::int64_t key) {
    return key == query || key == query - 1;
  };
  expect_outputs(with_cache, {third(attended(q, k, v, is_near)), k, v});
  inputs.back() = int32_list({6, 2});
  EXPECT_TRUE(fails_with([&] { run_graph(model.imported(), inputs); }, "the index 6"));
}

TEST_F(OnnxAttention, AppendsToTheAppsCacheInPlace) {
  // Only the first four tokens are in use.
  const auto cache_of = [](const Tensor& x) {
    std::vector<float> stale = x.to_floats();
    for (std::size_t i = 0; i < stale.size(); ++i) stale[i] += i / width % 6 >= 4 ? infinity : 0;
    return floats(x.shape(), stale);
  };
  const auto fifth = [](const Tensor& x) { return with_joined_heads(tokens_of(x, 4, 5)); };
  model.node("com.microsoft.GroupQueryAttention",
             {given(fifth(q)), given(fifth(k)), given(fifth(v)), given(cache_of(k)),
              given(cache_of(v)), given(int32_list({4, 4})), model.code(DType::int32, 6)},
             {{"num_heads", 4}, {"kv_num_heads", 2}}, with_cache);
  for (const std::string& name : with_cache) model.output(name);
  Runner runner(std::make_shared<const Model>(model.imported()), Settings{});
  runner.run_on(inputs);
  for (std::size_t i = 1; i < 3; ++i) {
    const Tensor& cache = inputs[2 + i];
    runner.bind_input(2 + i, cache.data(), cache.bytes().size() + read_slack);
    runner.bind_output(i, cache.data(), cache.bytes().size() + read_slack);
  }
  runner.run();
  const Tensor expected = fifth(attended(q, k, v, is_not_later));
  const Tensor result(DType::float32, expected.shape(),
                      Bytes::copy_of(runner.output_data(0), expected.bytes().size()));
  EXPECT_TRUE(close_to(result, doubles(expected), 1e-3));
  EXPECT_TRUE(identical(tokens_of(inputs[3], 0, 5), tokens_of(k, 0, 5)));
  EXPECT_TRUE(identical(tokens_of(inputs[4], 0, 5), tokens_of(v, 0, 5)));
}

TEST_F(OnnxAttention, RotatesEitherLayoutFromEitherKindOfPositions) {
  const std::string cosine = model.constant(cosines);
  const std::string sine = model.constant(sines);
  const std::string positions = given(Tensor::of_ints(DType::int64, {2, 2}, {4, 5, 4, 5}));
  expect_outputs(
      {model.node("RotaryEmbedding", {given(tokens_of(q, 4, 6)), cosine, sine, positions},
                  {{"interleaved", 1}}),
       model.node("com.microsoft.RotaryEmbedding", {given(fresh(q)), positions, cosine, sine}),
       model.node("com.microsoft.RotaryEmbedding", {given(fresh(q)), model.list({4}), cosine, sine},
                  {{"num_heads", 4}})},
      {tokens_of(turned(q, true), 4, 6), fresh(turned(q, false)), fresh(turned(q, false))});
}

}  // namespace
}  // namespace kvant::core::testing
