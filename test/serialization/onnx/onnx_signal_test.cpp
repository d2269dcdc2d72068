#include <numbers>

#include "test/serialization/onnx/onnx_writer.h"

namespace kvant::core::testing {
namespace {

// As PyTorch exports it.
std::string spelled_out_atan2(OnnxWriter& w, const std::string& y, const std::string& x) {
  const auto angle = w.node("Atan", {w.node("Div", {y, x})});
  const auto pi = w.scalar(std::numbers::pi_v<float>);
  const auto above = w.node("Greater", {y, w.scalar(0)});
  const auto plus = w.node("Add", {angle, pi});
  const auto turned = w.node("Where", {above, plus, w.node("Sub", {angle, pi})});
  return w.node("Where", {w.node("Less", {x, w.scalar(0)}), turned, angle});
}

TEST(OnnxSignals, AnEmptyBinHasAPhaseOfZero) {
  OnnxWriter w;
  const auto signal = w.input("signal", DType::float32, {1, dynamic_size});
  const auto spectra =
      w.node("STFT", {signal, w.code(DType::int64, 4), "", w.code(DType::int64, 4)});
  const auto part = [&](int index) {
    return w.node("Gather", {spectra, w.code(DType::int64, index)}, {{"axis", -1}});
  };
  w.output(spelled_out_atan2(w, part(1), part(0)));
  // Other values keep the meaning that the file gives them.
  w.output(w.node("IsNaN", {spelled_out_atan2(w, signal, signal)}));
  const auto outputs = run_graph(w.imported(), {floats({1, 8}, {-1, -1, -1, -1, 0, 1, 0, 0})});
  constexpr double pi = std::numbers::pi;
  EXPECT_TRUE(close_to(outputs[0], {pi, 0, 0, 0, -pi / 2, pi}, 2e-7));
  EXPECT_EQ(outputs[1].codes().to_ints(), (Ints{0, 0, 0, 0, 1, 0, 1, 1}));
}

TEST(OnnxSignals, TakeTheAxisOfATransformAsAnInputFromOpset20) {
  OnnxWriter w;
  const auto x = w.input("x", DType::float32, {2, 2, 1});
  w.output(w.node("DFT", {x, "", w.code(DType::int64, 0)}));
  w.output(w.node("DFT", {x}));
  const auto outputs = run_graph(w.imported(20), {floats({2, 2, 1}, {1, 2, 4, 8})});
  EXPECT_TRUE(identical(outputs[0], floats({2, 2, 2}, {5, 0, 10, 0, -3, 0, -6, 0})));
  EXPECT_TRUE(identical(outputs[1], floats({2, 2, 2}, {3, 0, -1, 0, 12, 0, -4, 0})));
}

TEST(OnnxBits, CombineWithBroadcasting) {
  OnnxWriter w;
  const auto a = w.input("a", DType::int8, {2});
  const auto b = w.code(DType::int8, 6);
  for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) w.output(w.node(op, {a, b}));
  w.output(w.node("BitwiseNot", {a}));
  const auto outputs = run_graph(w.imported(18), {Tensor::of_ints(DType::int8, {2}, {12, -3})});
  const Ints expected[] = {{4, 4}, {14, -1}, {10, -5}, {-13, 2}};
  for (std::size_t i = 0; i < outputs.size(); ++i)
    EXPECT_EQ(outputs[i].codes().to_ints(), expected[i]);
}

}  // namespace
}  // namespace kvant::core::testing
