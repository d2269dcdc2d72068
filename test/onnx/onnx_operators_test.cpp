#include "test/onnx/onnx_writer.h"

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

}  // namespace
}  // namespace kvant::core::testing
