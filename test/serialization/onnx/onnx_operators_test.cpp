#include "test/serialization/onnx/onnx_writer.h"

// Corners of the specification, where a plausible reading gives other numbers.
namespace kvant::core::testing {
namespace {

// The same tensor, but with a rank that is known only once shapes are inferred.
std::string of_unknown_rank(OnnxWriter& model, const std::string& x, const Ints& dims) {
  return model.node("Reshape", {x, model.list(dims)});
}

TEST(OnnxOperators, FollowTheHighestOpsetOfADomainThatIsImportedTwice) {
  using Opsets = std::vector<std::pair<std::string, int>>;
  for (const Opsets& opsets :
       {Opsets{{"", 11}, {"", 13}}, Opsets{{"", 13}, {"", 11}}, Opsets{{"ai.onnx", 11}, {"", 13}},
        Opsets{{"", 11}, {"ai.onnx", 13}}}) {
    OnnxWriter model;
    model.output(model.node("Softmax", {model.input("x", DType::float32, {1, 2, 2})}));
    model.import_opset(opsets[0].first, opsets[0].second);
    model.import_opset(opsets[1].first, opsets[1].second);
    EXPECT_TRUE(close_to(run_graph(model.imported(1), {floats({1, 2, 2}, {0, 0, 0, 0})})[0],
                         Doubles(4, 0.5), 1e-6));
  }
}

TEST(OnnxOperators, GemmKeepsTheRankOfItsLeftOperandFromOpset29) {
  OnnxWriter model;
  const std::string x = model.input("x", DType::float32, {1, 2, 2});
  const std::string identity = model.constant(floats({2, 2}, {1, 0, 0, 1}));
  const std::string gain = model.constant(floats({2}, {1, 10}));
  const std::string zeros = model.constant(floats({2}, {0, 0}));
  const std::string ones = model.constant(floats({2}, {1, 1}));
  for (const std::string& left : {x, of_unknown_rank(model, x, {1, 2, 2})}) {
    for (const std::string& addend : {zeros, std::string()}) {
      model.output(
          model.node("BatchNormalization",
                     {model.node("Gemm", {left, identity, addend}), gain, zeros, zeros, ones},
                     {{"epsilon", 0.0F}}));
    }
  }
  for (const auto& output : run_graph(model.imported(29), {floats({1, 2, 2}, {1, 2, 3, 4})})) {
    EXPECT_TRUE(identical(output, floats({1, 2, 2}, {1, 2, 30, 40})));
  }
}

TEST(OnnxOperators, ResizeByScalesKeepsTiesAndWholePlaces) {
  OnnxWriter model;
  const std::string x = model.input("x", DType::int32, {37});
  const auto resized = [&](float scale, const char* grid, const char* rounding) {
    model.output(
        model.node("Resize", {x, "", model.constant(floats({1}, {scale}))},
                   {{"coordinate_transformation_mode", grid}, {"nearest_mode", rounding}}));
  };
  resized(1.2F, "asymmetric", "round_prefer_ceil");
  resized(1.5F, "half_pixel_symmetric", "floor");
  const auto outputs = run_graph(model.imported(19), {counting({37})});
  EXPECT_EQ(doubles(outputs[0])[9], 8);
  for (int i = 0; i < 55; ++i) EXPECT_EQ(outputs[1].codes().to_ints()[i], 2 * i / 3) << i;
}

TEST(OnnxOperators, ResizeOfOpset10RoundsUpAlongEachAxisThatShrinks) {
  OnnxWriter model;
  const std::string x = model.input("x", DType::int32, {2, 5});
  model.output(
      model.node("Resize", {x, model.node("Abs", {model.constant(floats({2}, {1.5F, 0.6F}))})}));
  EXPECT_TRUE(identical(run_graph(model.imported(10), {counting({2, 5})})[0],
                        int32s({3, 3}, {0, 2, 4, 0, 2, 4, 5, 7, 9})));
}

TEST(OnnxOperators, ResizeOfOpset10StaysOneLayerIfItOnlyGrows) {
  OnnxWriter model;
  model.output(model.node(
      "Resize", {model.input("x", DType::float32, {2}), model.constant(floats({1}, {2}))}));
  EXPECT_EQ(Model(model.imported(10)).graph().nodes.size(), 1U);
}

TEST(OnnxOperators, SliceBackwardsFromBeforeTheStartTakesTheFirstElement) {
  OnnxWriter model;
  model.output(model.node("Slice", {model.input("x", DType::int32, {2, 2}), model.list({1, -9}),
                                    model.list({2, -99}), "", model.list({1, -1})}));
  EXPECT_TRUE(identical(run_graph(model.imported(), {counting({2, 2})})[0], int32s({1, 1}, {2})));
}

TEST(OnnxOperators, ComputedZeroPointsOfALeftOperandRunAlongItsRows) {
  OnnxWriter model;
  const std::string zeros = of_unknown_rank(model, model.input("zeros", DType::uint8, {2}), {2});
  const std::string identity = model.constant(Tensor::of_ints(DType::uint8, {2, 2}, {1, 0, 0, 1}));
  model.output(model.node("MatMulInteger", {identity, identity, zeros}));
  EXPECT_TRUE(
      identical(run_graph(model.imported(), {Tensor::of_ints(DType::uint8, {2}, {10, 20})})[0],
                int32s({2, 2}, {-9, -10, -20, -19})));
}

TEST(OnnxOperators, EinsumNeverPairsElementsOfDifferentAxes) {
  const auto summed = [](const Tensor& right) {
    OnnxWriter model;
    model.output(model.node("Einsum",
                            {model.input("x", DType::float32, {1, 2}), model.constant(right)},
                            {{"equation", "ij,ij->"}}));
    return run_graph(model.imported(), {floats({1, 2}, {1, 2})})[0];
  };
  EXPECT_TRUE(identical(summed(floats({2, 2}, {10, 10, 100, 100})), floats({}, {330})));
  EXPECT_TRUE(identical(summed(floats({2, 1}, {10, 100})), floats({}, {330})));
  EXPECT_THROW(summed(floats({2, 3}, {1, 2, 3, 4, 5, 6})), Error);
}

TEST(OnnxOperators, AnEmptySequenceEndsWithAStateOfZero) {
  OnnxWriter model;
  const std::string zero = model.constant(floats({1, 1, 1}, {0}));
  const std::string one = model.constant(floats({1, 1, 1}, {1}));
  const std::string x = model.constant(floats({1, 2, 1}, {3, 4}));
  model.node("RNN", {x, one, zero, "", model.input("lengths", DType::int32, {2}), x}, {},
             {"all", "last"});
  model.output("last");
  EXPECT_TRUE(close_to(run_graph(model.imported(), {int32_list({1, 0})})[0], {0.995055, 0}, 1e-5));
}

}  // namespace
}  // namespace kvant::core::testing
