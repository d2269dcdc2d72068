#include <cmath>
#include <set>

#include "test/serialization/onnx/onnx_writer.h"

namespace kvant::core::testing {
namespace {

Runner seeded_runner(const OnnxWriter& writer, const Settings& settings = {}) {
  return {std::make_shared<const Model>(writer.imported()), settings};
}

// The mean of a[i] * b[i + lag].
double mean_product(const Doubles& a, const Doubles& b, std::size_t lag = 0) {
  double sum = 0;
  for (std::size_t i = 0; i + lag < a.size(); ++i) sum += a[i] * b[i + lag];
  return sum / static_cast<double>(a.size() - lag);
}

double share_below(const Doubles& numbers, double limit) {
  const auto count = std::ranges::count_if(numbers, [&](double x) { return x < limit; });
  return static_cast<double>(count) / static_cast<double>(numbers.size());
}

// The slack in these tests is about four standard errors of 40,000 numbers.
constexpr std::int64_t many_draws = 40000;

TEST(OnnxRandom, FollowsEachDistribution) {
  OnnxWriter w;
  const auto chances = w.node("Expand", {w.scalar(0.3F), w.list({many_draws})});
  w.output(
      w.node("RandomNormal", {}, {{"shape", Ints{many_draws}}, {"mean", 1.0F}, {"scale", 2.0F}}));
  w.output(w.node("RandomUniformLike", {chances}, {{"low", -1.0F}, {"high", 3.0F}}));
  w.output(w.node("Bernoulli", {chances}));
  const auto logits = w.constant(floats({1, 4}, {-infinity, 100, 100 + std::log(3.0F), -infinity}));
  w.output(w.node("Multinomial", {logits}, {{"sample_size", static_cast<int>(many_draws)}}));
  const auto outputs = seeded_runner(w).run_on({});
  for (const double z : {-2.5, -1.0, 0.0, 0.5, 2.0})
    EXPECT_NEAR(share_below(doubles(outputs[0]), 1 + 2 * z), std::erfc(-z / std::sqrt(2)) / 2,
                0.01);
  EXPECT_EQ(share_below(doubles(outputs[1]), -1), 0);
  EXPECT_NEAR(share_below(doubles(outputs[1]), 0), 0.25, 0.01);
  EXPECT_EQ(share_below(doubles(outputs[1]), 3.0001), 1);
  EXPECT_NEAR(share_below(doubles(outputs[2]), 1), 0.7, 0.01);
  const Ints classes = outputs[3].codes().to_ints();
  EXPECT_EQ(std::set(classes.begin(), classes.end()), (std::set<std::int64_t>{1, 2}));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(classes, 1)) / many_draws, 0.25, 0.01);
}

TEST(OnnxRandom, LayersRunsSeedsAndNeighboursAreUncorrelated) {
  OnnxWriter w;
  for (int i = 0; i < 2; ++i) w.output(w.node("RandomNormal", {}, {{"shape", Ints{many_draws}}}));
  std::vector<Doubles> lists;
  for (const std::uint64_t seed : {1, 2}) {
    Runner runner = seeded_runner(w, {.seed = seed});
    for (int run = 0; run < 2; ++run) {
      for (const auto& output : runner.run_on({})) lists.push_back(doubles(output));
    }
  }
  for (const Doubles& a : lists) {
    for (const Doubles& b : lists) {
      EXPECT_NEAR(mean_product(a, b), &a == &b ? 1 : 0, &a == &b ? 0.03 : 0.02);
      EXPECT_NEAR(mean_product(a, b, 1), 0, 0.02);
    }
  }
}

TEST(OnnxRandom, OneSeedGivesOneSeriesOfRunsThroughResizes) {
  OnnxWriter w;
  w.output(w.node("RandomNormalLike", {w.input("x", DType::float32, {dynamic_size})}));
  Runner first = seeded_runner(w, {.backend = "reference", .seed = 7});
  Runner second = seeded_runner(w, {.backend = "cpu", .threads = 3, .seed = 7});
  std::set<double> starts;
  for (const std::int64_t size : {3, 3, 5, 3}) {
    const Tensor x(DType::float32, {size});
    const auto numbers = first.run_on({x})[0];
    EXPECT_TRUE(identical(second.run_on({x})[0], numbers));
    EXPECT_TRUE(starts.insert(doubles(numbers)[0]).second);
  }
}

TEST(OnnxRandom, OperatorsWithOneSeedOfTheirOwnDrawAlike) {
  OnnxWriter w;
  for (const float seed : {5.0F, 5.0F, 6.0F})
    w.output(w.node("RandomUniform", {}, {{"shape", Ints{4}}, {"seed", seed}}));
  const auto outputs = seeded_runner(w).run_on({});
  EXPECT_TRUE(identical(outputs[0], outputs[1]));
  EXPECT_FALSE(identical(outputs[0], outputs[2]));
}

TEST(OnnxRandom, EachRoundOfALoopDrawsAnewAlsoInsideABranch) {
  const auto number = [](OnnxWriter& in) {
    return in.node("Neg", {in.node("RandomUniform", {}, {{"shape", Ints{1}}})});
  };
  OnnxWriter w;
  OnnxWriter body("b");
  OnnxWriter branch("c");
  branch.output(number(branch));
  body.input("round", DType::int64, {});
  body.output(body.input("go", DType::boolean, {}));
  body.output(number(body));
  body.output(body.node("If", {w.input("flag", DType::boolean, {})},
                        {{"then_branch", branch.branch()}, {"else_branch", branch.branch()}}));
  for (const auto& name :
       w.node("Loop", {w.code(DType::int64, 6), ""}, {{"body", body.branch()}}, {"p", "q"}))
    w.output(name);
  std::set<double> seen;
  for (const auto& output : seeded_runner(w).run_on({bools({}, {1})})) {
    for (const double x : doubles(output)) seen.insert(x);
  }
  EXPECT_EQ(seen.size(), 12U);
}

}  // namespace
}  // namespace kvant::core::testing
