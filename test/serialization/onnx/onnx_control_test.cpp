#include <future>

#include "runtime/load.h"
#include "serialization/kvant/model_file.h"
#include "test/serialization/onnx/onnx_writer.h"
#include "test/support/scratch_folder.h"

// Sizes that depend on the data, branches, loops, sequences and functions.
namespace kvant::core::testing {
namespace {

Tensor int64s(const Shape& shape, const Ints& values) {
  return Tensor::of_ints(DType::int64, shape, values);
}

// Through a .kvant file, so that saving is tested too.
Runner saved_runner(const OnnxWriter& writer, std::uint64_t memory_limit = 0) {
  const ScratchFolder folder;
  save_model(folder.path("model"), Model(writer.imported()).graph());
  return {load_model(folder.path("model"), {.memory_limit = memory_limit})};
}

Tensor only_result(Runner& runner, const std::vector<Tensor>& inputs) {
  return runner.run_on(inputs).at(0).codes();
}

// Twice the first `n` of four numbers, plus three others.
OnnxWriter sliced_sum() {
  OnnxWriter w;
  const auto x = w.input("x", DType::float32, {4});
  const auto cut = w.node("Slice", {x, w.list({0}), w.input("n", DType::int64, {1})});
  w.output(
      w.node("Add", {w.node("Mul", {cut, w.scalar(2)}), w.constant(floats({3}, {10, 20, 30}))}));
  return w;
}

TEST(DataSizes, FollowEachRunAndAMisfitLeavesTheRunnerUsable) {
  Runner runner = saved_runner(sliced_sum());
  const auto run = [&](std::int64_t n) {
    return only_result(runner, {floats({4}, {1, 2, 3, 4}), int64s({1}, {n})});
  };
  EXPECT_TRUE(identical(run(3), floats({3}, {12, 24, 36})));
  EXPECT_TRUE(identical(run(1), floats({3}, {12, 22, 32})));
  for (const char* words : {"(binary)", "[2]", "[3]"})
    EXPECT_TRUE(fails_with([&] { run(2); }, words));
  EXPECT_TRUE(identical(run(3), floats({3}, {12, 24, 36})));
}

OnnxWriter counting_up() {
  OnnxWriter w;
  w.output(w.node("Neg",
                  {w.node("Range", {w.scalar(0), w.input("n", DType::float32, {}), w.scalar(1)})}));
  return w;
}

TEST(DataSizes, MayBeEmptyAndObeyTheLimits) {
  Runner runner = saved_runner(counting_up(), 1 << 20);
  EXPECT_EQ(only_result(runner, {floats({}, {0})}).shape(), Shape{0});
  EXPECT_TRUE(
      fails_with([&] { only_result(runner, {floats({}, {1e7})}); }, "raise the memory limit"));
  EXPECT_THROW(only_result(runner, {floats({}, {1e12F})}), Error);
  EXPECT_EQ(only_result(runner, {floats({}, {1000})}).to_floats().back(), -999);
}

TEST(DataSizes, GoToABoundOutputOnlyIfTheyFit) {
  Runner runner = saved_runner(counting_up());
  std::vector<float> y(4, 7);
  runner.bind_output(0, y.data(), 3 * sizeof(float));
  only_result(runner, {floats({}, {2})});
  EXPECT_EQ(y, (std::vector<float>{0, -1, 7, 7}));
  EXPECT_TRUE(fails_with([&] { only_result(runner, {floats({}, {4})}); },
                         "has 12 bytes; float32[4] needs 16"));
  EXPECT_EQ(y[3], 7);
}

TEST(DataSizes, AnyLayerMayFollowNonZero) {
  OnnxWriter w;
  const auto x = w.input("x", DType::float32, {5});
  const auto chosen =
      w.node("Gather", {x, w.node("Squeeze", {w.node("NonZero", {x}), w.list({0})})});
  w.output(w.node("Softmax", {chosen}));
  Runner runner = saved_runner(w);
  EXPECT_TRUE(
      identical(only_result(runner, {floats({5}, {0, 3, 0, 3, 0})}), floats({2}, {0.5F, 0.5F})));
  EXPECT_TRUE(identical(only_result(runner, {floats({5}, {0, 0, 0, 0, 0})}), floats({0}, {})));
  EXPECT_TRUE(identical(only_result(runner, {floats({5}, {0, 0, 0, 0, 9})}), floats({1}, {1})));
}

TEST(OnnxIf, HasBranchesOfDifferentShapesThatReuseOuterNames) {
  OnnxWriter w;
  const auto x = w.input("x", DType::float32, {2});
  OnnxWriter twice("a");
  twice.output(twice.node("Concat", {x, x}, {{"axis", 0}}, {"y"})[0]);
  OnnxWriter once("b");
  once.output(once.node("Neg", {x}, {}, {"y"})[0]);
  w.node("If", {w.input("c", DType::boolean, {})},
         {{"then_branch", twice.branch()}, {"else_branch", once.branch()}}, {"y"});
  w.output(w.node("Abs", {"y"}));
  Runner runner = saved_runner(w);
  for (const int c : {1, 0, 1}) {
    EXPECT_TRUE(identical(only_result(runner, {floats({2}, {1, 2}), bools({}, {c})}),
                          c == 1 ? floats({4}, {1, 2, 1, 2}) : floats({2}, {1, 2})));
  }
}

// Appends the sum of a list to it while that is under `limit`, and stacks the rounds' numbers.
OnnxWriter growing_loop() {
  OnnxWriter w;
  const auto limit = w.input("limit", DType::float32, {});
  OnnxWriter body("b");
  const auto round = body.input("round", DType::int64, {});
  body.input("go", DType::boolean, {});
  const auto list = body.input("list", DType::float32, {-1});
  const auto sum = body.node("ReduceSum", {list});
  body.output(body.node("Less", {sum, limit}));
  body.output(body.node("Concat", {list, sum}, {{"axis", 0}}));
  body.output(round);
  w.node(
      "Loop",
      {w.input("most", DType::int64, {}), w.constant(bools({}, {1})), w.constant(floats({1}, {1}))},
      {{"body", body.branch()}}, {"all", "rounds"});
  w.output("all");
  w.output("rounds");
  return w;
}

TEST(OnnxLoop, CarriesAGrowingValueUntilItsCountOrItsConditionEndsIt) {
  Runner runner = saved_runner(growing_loop());
  const auto expect = [&](float limit, std::int64_t most, const std::vector<float>& all,
                          const Ints& rounds) {
    const auto outputs = runner.run_on({floats({}, {limit}), int64s({}, {most})});
    EXPECT_EQ(outputs[0].codes().to_floats(), all);
    EXPECT_TRUE(identical(outputs[1], int64s({std::ssize(rounds)}, rounds)));
  };
  expect(5, 100, {1, 1, 2, 4, 8}, {0, 1, 2, 3});
  expect(5, 0, {1}, {});
  expect(100, 2, {1, 1, 2}, {0, 1});
}

TEST(OnnxLoop, CanBeCancelledIfItNeverEnds) {
  OnnxWriter w;
  OnnxWriter body("b");
  body.input("round", DType::int64, {});
  body.output(body.input("go", DType::boolean, {}));
  body.output(body.node("Neg", {body.input("v", DType::float32, {})}));
  w.output(w.node("Loop", {"", w.input("c", DType::boolean, {}), w.scalar(3)},
                  {{"body", body.branch()}}));
  Runner runner = saved_runner(w);
  auto endless = std::async(std::launch::async, [&] {
    return fails_with([&] { runner.run_on({bools({}, {1})}); }, "cancelled");
  });
  while (endless.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready)
    runner.cancel();
  EXPECT_TRUE(endless.get());
  EXPECT_TRUE(identical(only_result(runner, {bools({}, {0})}), floats({}, {3})));
}

// A loop of `n` rounds whose body has these two inputs, and passes its condition on.
OnnxWriter counted_body() {
  OnnxWriter body("b");
  body.input("round", DType::int64, {});
  body.output(body.input("go", DType::boolean, {}));
  return body;
}

TEST(OnnxLoop, EndsByItsBodysConditionWithNoneAsAnInput) {
  OnnxWriter w;
  OnnxWriter body("b");
  body.input("round", DType::int64, {});
  body.input("go", DType::boolean, {});
  const auto doubled = body.node("Mul", {body.input("v", DType::float32, {}), body.scalar(2)});
  body.output(body.node("Less", {doubled, body.scalar(20)}));
  body.output(doubled);
  w.output(w.node("Loop", {w.code(DType::int64, 9), "", w.input("x", DType::float32, {})},
                  {{"body", body.branch()}}));
  Runner runner = saved_runner(w);
  EXPECT_TRUE(identical(only_result(runner, {floats({}, {3})}), floats({}, {24})));
}

TEST(OnnxLoop, LetsACarriedValueChangeItsRank) {
  OnnxWriter w;
  const auto scaled_channels = [](OnnxWriter& in, const std::string& x) {
    const auto zeros = in.constant(floats({2}, {0, 0}));
    return in.node(
        "BatchNormalization",
        {x, in.constant(floats({2}, {1, 10})), zeros, zeros, in.constant(floats({2}, {1, 1}))},
        {{"epsilon", 0.0F}});
  };
  OnnxWriter body = counted_body();
  body.output(
      body.node("Reshape", {scaled_channels(body, body.untyped_input("v")), body.list({1, 2, 2})}));
  w.output(scaled_channels(
      w,
      w.node("Loop", {w.input("n", DType::int64, {}), "", w.constant(floats({2, 2}, {1, 1, 1, 1}))},
             {{"body", body.branch()}})));
  Runner runner = saved_runner(w);
  EXPECT_TRUE(identical(only_result(runner, {int64s({}, {0})}), floats({2, 2}, {1, 10, 1, 10})));
  EXPECT_TRUE(
      identical(only_result(runner, {int64s({}, {2})}), floats({1, 2, 2}, {1, 10, 100, 1000})));
}

TEST(OnnxLoop, StacksNothingInTheShapeOfItsItemsAndComputesInvariantsAnewInEachRun) {
  OnnxWriter w;
  const auto x = w.input("x", DType::float32, {-1, 2});
  OnnxWriter body = counted_body();
  const auto invariant = body.node("Transpose", {body.node("Neg", {x})});
  const auto round = body.node("Cast", {"round"}, {{"to", 1}});
  body.output(body.node("Abs", {body.node("Neg", {body.node("Add", {invariant, round})})}));
  w.output(w.node("Loop", {w.input("n", DType::int64, {}), ""}, {{"body", body.branch()}}));
  Runner runner = saved_runner(w);
  const auto run = [&](float first, std::int64_t rounds) {
    return only_result(runner, {floats({1, 2}, {first, 20}), int64s({}, {rounds})});
  };
  EXPECT_EQ(run(10, 0).shape(), (Shape{0, 2, 1}));
  EXPECT_TRUE(identical(run(10, 3), floats({3, 2, 1}, {10, 20, 9, 19, 8, 18})));
  EXPECT_TRUE(identical(run(5, 2), floats({2, 2, 1}, {5, 20, 4, 19})));
}

TEST(OnnxControl, PassesFloat64OnWhole) {
  using Route = std::function<std::string(OnnxWriter&, const std::string&)>;
  const Route by_loop = [](OnnxWriter& w, const std::string& x) {
    OnnxWriter body = counted_body();
    body.output(body.untyped_input("v"));
    return w.node("Loop", {w.code(DType::int64, 2), "", x}, {{"body", body.branch()}});
  };
  const Route by_scan = [](OnnxWriter& w, const std::string& x) {
    OnnxWriter body("b");
    body.output(body.untyped_input("v"));
    return w.node(
        "Scan", {x},
        {{"body", body.branch()}, {"num_scan_inputs", 1}, {"scan_output_directions", Ints{1}}});
  };
  const Route by_sequence = [](OnnxWriter& w, const std::string& x) {
    const auto one = w.node("SequenceInsert", {w.node("SequenceEmpty", {}, {{"dtype", 11}}), x});
    const auto item = w.node("SequenceAt", {one, w.code(DType::int64, 0)});
    return w.node("ConcatFromSequence", {w.node("SplitToSequence", {item})}, {{"axis", 0}});
  };
  const Route by_branch = [](OnnxWriter& w, const std::string& x) {
    OnnxWriter kept("a");
    kept.output(kept.node("Identity", {x}));
    OnnxWriter narrowed("b");
    narrowed.output(narrowed.node("Tanh", {x}));
    const auto is_odd = w.node("Cast", {"x"}, {{"to", 9}});
    return w.node("If", {is_odd},
                  {{"then_branch", kept.branch()}, {"else_branch", narrowed.branch()}});
  };
  for (const Route& route : {by_loop, by_scan, by_sequence, by_branch}) {
    OnnxWriter w;
    const auto x = w.node("Cast", {w.input("x", DType::int64, {1})}, {{"to", 11}});
    w.output(w.node("Cast", {route(w, x)}, {{"to", 7}}));
    Runner runner = saved_runner(w);
    const Tensor odd = int64s({1}, {(std::int64_t{1} << 40) + 1});
    EXPECT_TRUE(identical(only_result(runner, {odd}), odd));
  }
}

TEST(OnnxSequence, IsSplitByComputedSizesOfEitherRank) {
  for (const bool is_list : {false, true}) {
    OnnxWriter w;
    const auto given = w.input("sizes", DType::int64, {is_list ? 2 : 1});
    const auto parts =
        w.node("SplitToSequence", {w.constant(counting({5})), w.node("Squeeze", {given})});
    w.output(w.node("SequenceAt", {parts, w.code(DType::int64, -1)}));
    Runner runner = saved_runner(w);
    EXPECT_TRUE(identical(only_result(runner, {is_list ? int64s({2}, {2, 3}) : int64s({1}, {2})}),
                          is_list ? int32s({3}, {2, 3, 4}) : int32s({1}, {4})));
  }
}

TEST(OnnxConcat, PassesOverAnEmptyTensorThatDoesNotFit) {
  OnnxWriter w;
  w.output(w.node("Concat", {w.constant(floats({0, 0}, {})), w.input("x", DType::float32, {1, 2})},
                  {{"axis", 0}}));
  Runner runner = saved_runner(w);
  EXPECT_TRUE(identical(only_result(runner, {floats({1, 2}, {1, 2})}), floats({1, 2}, {1, 2})));
}

TEST(OnnxScan, RunsAlongAnyAxisInEitherDirection) {
  OnnxWriter w;
  OnnxWriter body("b");
  const auto before = body.input("total", DType::float32, {2});
  const auto total = body.node("Add", {before, body.input("column", DType::float32, {2})});
  body.output(total);
  body.output(total);
  w.node("Scan", {w.constant(floats({2}, {0, 0})), w.input("x", DType::float32, {2, -1})},
         {{"body", body.branch()},
          {"num_scan_inputs", 1},
          {"scan_input_axes", Ints{-1}},
          {"scan_input_directions", Ints{1}},
          {"scan_output_axes", Ints{1}},
          {"scan_output_directions", Ints{1}}},
         {"last", "totals"});
  w.output("totals");
  Runner runner = saved_runner(w);
  EXPECT_TRUE(identical(only_result(runner, {floats({2, 3}, {1, 2, 3, 10, 20, 30})}),
                        floats({2, 3}, {6, 5, 3, 60, 50, 30})));
  EXPECT_TRUE(identical(only_result(runner, {floats({2, 1}, {1, 2})}), floats({2, 1}, {1, 2})));
}

TEST(OnnxSequence, OfFixedShapesLeavesNothingToTheRun) {
  OnnxWriter w;
  const auto parts =
      w.node("SplitToSequence", {w.input("x", DType::int32, {2, 5}), w.code(DType::int64, 2)},
             {{"axis", -1}});
  const auto last = w.node("SequenceAt", {parts, w.code(DType::int32, -1)});
  const auto fewer = w.node("SequenceErase", {parts, w.code(DType::int64, 1)});
  w.output(w.node("ConcatFromSequence",
                  {w.node("SequenceInsert", {fewer, last, w.code(DType::int64, 0)})},
                  {{"axis", 1}}));
  w.output(w.node("SequenceLength", {parts}));
  Runner runner = saved_runner(w);
  const auto outputs = runner.run_on({counting({2, 5})});
  EXPECT_TRUE(identical(outputs[0], int32s({2, 4}, {4, 0, 1, 4, 9, 5, 6, 9})));
  EXPECT_TRUE(identical(outputs[1], int64s({}, {3})));
  for (const Node& node : runner.program().graph().nodes) EXPECT_NE(node.backend, "deferred");
}

TEST(OnnxSequence, GrowsInALoop) {
  OnnxWriter w;
  const auto x = w.input("x", DType::float32, {2});
  OnnxWriter body("b");
  const auto round = body.node("Cast", {body.input("round", DType::int64, {})}, {{"to", 1}});
  body.output(body.input("go", DType::boolean, {}));
  body.output(body.node("SequenceInsert",
                        {body.input("list", DType::float32, {}), body.node("Mul", {x, round})}));
  const auto list =
      w.node("Loop", {w.input("n", DType::int64, {}), "", w.node("SequenceEmpty", {})},
             {{"body", body.branch()}});
  w.output(w.node("ConcatFromSequence", {list}, {{"axis", 1}, {"new_axis", 1}}));
  Runner runner = saved_runner(w);
  EXPECT_TRUE(identical(only_result(runner, {floats({2}, {1, 10}), int64s({}, {3})}),
                        floats({2, 3}, {0, 1, 2, 0, 10, 20})));
  EXPECT_TRUE(fails_with([&] { only_result(runner, {floats({2}, {1, 10}), int64s({}, {0})}); },
                         "its sequence is empty"));
}

TEST(OnnxFunctions, PassAttributesOnAndKeepTheirNamesApart) {
  OnnxWriter w;
  OnnxWriter bend;
  bend.node("LeakyRelu", {"x"}, {{"alpha", OnnxWriter::Reference{"by"}}}, {"y"});
  w.function("Bend", {"x"}, {"y"}, bend);
  OnnxWriter twice;
  twice.node("local.Bend",
             {twice.node("local.Bend", {"x"}, {{"by", OnnxWriter::Reference{"slope"}}})},
             {{"by", 0.25F}}, {"y"});
  w.function("Twice", {"x"}, {"y"}, twice);
  const auto x = w.input("x", DType::float32, {});
  w.output(w.node("local.Twice", {x}, {{"slope", 0.5F}}, {"y"})[0]);
  w.output(w.node("local.Bend", {x}));
  const auto outputs = saved_runner(w).run_on({floats({}, {-8})});
  EXPECT_EQ(doubles(outputs[0]), Doubles{-1});
  EXPECT_EQ(doubles(outputs[1]), Doubles{-8 * 0.01F});
}

TEST(OnnxFunctions, CannotExpandWithoutEnd) {
  const auto doubling = [](int levels, bool is_recursive) {
    OnnxWriter w;
    for (int level = 0; level < levels; ++level) {
      const std::string inner = is_recursive ? "local.F0"
                                : level == 0 ? "Identity"
                                             : text("local.F", level - 1);
      OnnxWriter body;
      body.node(inner, {body.node(inner, {"x"})}, {}, {"y"});
      w.function(text("F", level), {"x"}, {"y"}, body);
    }
    w.output(w.node(text("local.F", levels - 1), {w.input("x", DType::float32, {})}));
    w.imported();
  };
  EXPECT_TRUE(fails_with([&] { doubling(1, true); }, "nest over 32 deep"));
  EXPECT_TRUE(fails_with([&] { doubling(30, false); }, "functions expand to over"));
}

}  // namespace
}  // namespace kvant::core::testing
