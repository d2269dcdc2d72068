#include <cmath>
#include <numeric>

#include "test/serialization/onnx/onnx_writer.h"

// Floats of 8 and 4 bits, and integers of 2.
namespace kvant::core::testing {
namespace {

constexpr int onnx_e4m3fn = 17;
constexpr int onnx_e5m2 = 19;
constexpr int onnx_uint2 = 25;
constexpr int onnx_int2 = 26;

TEST(OnnxSmallFloats, EachNumberStaysAndEachTieGoesToTheEvenOne) {
  struct Format {
    int type;
    int last_code;
    float smallest;
    float largest;
  };
  for (const auto& [type, last, smallest, largest] :
       {Format{17, 126, 0x1p-9F, 448}, Format{18, 127, 0x1p-10F, 240},
        Format{19, 123, 0x1p-16F, 57344}, Format{20, 127, 0x1p-17F, 57344},
        Format{23, 7, 0.5F, 6}}) {
    std::vector<std::uint8_t> bytes(last + 1);
    std::iota(bytes.begin(), bytes.end(), 0);
    if (last == 7) bytes = {0x10, 0x32, 0x54, 0x76};
    OnnxWriter table;
    table.output(table.node("Cast", {table.raw_constant(type, {last + 1}, bytes)}, {{"to", 1}}));
    const std::vector<float> numbers = run_graph(table.imported(23), {})[0].codes().to_floats();
    EXPECT_EQ(numbers[1], smallest);
    EXPECT_EQ(numbers[last], largest);

    std::vector<float> given = {1e30F, -infinity};
    Doubles wanted = {largest, -largest};
    for (int i = 0; i < last; ++i) {
      const float tie = (numbers[i] + numbers[i + 1]) / 2;
      given.insert(given.end(),
                   {-numbers[i], std::nextafter(tie, 0.0F), tie, std::nextafter(tie, infinity)});
      wanted.insert(wanted.end(), {-numbers[i], numbers[i], numbers[i + i % 2], numbers[i + 1]});
    }
    OnnxWriter model;
    const std::string x = model.input("x", DType::float32, {std::ssize(given)});
    model.output(model.node("Cast", {model.node("Cast", {x}, {{"to", type}})}, {{"to", 1}}));
    EXPECT_EQ(doubles(run_graph(model.imported(23), {floats({std::ssize(given)}, given)})[0]),
              wanted)
        << type;
  }
}

TEST(OnnxSmallFloats, OverflowWithoutSaturation) {
  OnnxWriter model;
  const std::string x = model.input("x", DType::float32, {3});
  for (const int type : {onnx_e4m3fn, onnx_e5m2})
    model.output(model.node("Cast", {x}, {{"to", type}, {"saturate", 0}}));
  const auto outputs = run_graph(model.imported(19), {floats({3}, {464, -1e5F, not_a_number()})});
  EXPECT_TRUE(identical(outputs[0], floats({3}, {448, not_a_number(), not_a_number()})));
  EXPECT_TRUE(identical(outputs[1], floats({3}, {448, -infinity, not_a_number()})));
}

TEST(OnnxSmallFloats, PairsRoundInBothSpellingsAndAlongAnAxis) {
  OnnxWriter model;
  model.import_opset("trt", 1);
  const std::string x = model.input("x", DType::float32, {2, 2});
  const std::string two = model.scalar(2);
  const std::string zero = model.raw_constant(onnx_e4m3fn, {}, {0});
  model.output(
      model.node("DequantizeLinear", {model.node("QuantizeLinear", {x, two, zero}), two, zero}));
  model.output(model.node("trt.TRT_FP8DequantizeLinear",
                          {model.node("trt.TRT_FP8QuantizeLinear", {x, two}), two}));
  const std::string scales = model.constant(floats({2}, {2, 8}));
  const std::string codes =
      model.node("QuantizeLinear", {x, scales}, {{"axis", 0}, {"output_dtype", onnx_e4m3fn}});
  model.output(model.node("DequantizeLinear", {codes, scales}, {{"axis", 0}}));
  const auto outputs = run_graph(model.imported(21), {floats({2, 2}, {35, -1000, 1000, 0.3F})});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{36, -896, 896, 0.3125}));
  EXPECT_EQ(doubles(outputs[1]), doubles(outputs[0]));
  EXPECT_EQ(doubles(outputs[2]), (Doubles{36, -896, 1024, 0.3125}));
}

TEST(OnnxTwoBits, CodesAreReadAndWrittenInTheirRange) {
  OnnxWriter model;
  const std::string one = model.scalar(1);
  const std::string x = model.input("x", DType::float32, {3});
  for (const int type : {onnx_int2, onnx_uint2}) {
    model.output(
        model.node("DequantizeLinear", {model.raw_constant(type, {5}, {0xe4, 0xfe}), one}));
    const std::string zero = model.raw_constant(type, {}, {1});
    model.output(
        model.node("DequantizeLinear", {model.node("QuantizeLinear", {x, one, zero}), one, zero}));
  }
  const auto outputs = run_graph(model.imported(25), {floats({3}, {-9, -1, 9})});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{0, 1, -2, -1, -2}));
  EXPECT_EQ(doubles(outputs[1]), (Doubles{-3, -1, 0}));
  EXPECT_EQ(doubles(outputs[2]), (Doubles{0, 1, 2, 3, 2}));
  EXPECT_EQ(doubles(outputs[3]), (Doubles{-1, -1, 2}));
}

TEST(OnnxTwoBits, MatMulNBitsTakesThemWithAndWithoutZeroPoints) {
  OnnxWriter model;
  const std::string x = model.input("x", DType::float32, {1, 4});
  // Blocks of 16, of which four codes count: 0 1 2 3, and 3 3 0 1.
  const std::string weights = model.constant(
      Tensor::of_ints(DType::uint8, {2, 1, 4}, {0xe4, 255, 255, 255, 0x4f, 0, 0, 0}));
  const std::string scales = model.constant(floats({2}, {1, 0.5F}));
  for (const std::string& zeros :
       {std::string(), model.constant(Tensor::of_ints(DType::uint8, {2}, {1, 3})),
        model.constant(floats({2}, {1.5F, 3}))}) {
    model.output(model.node("com.microsoft.MatMulNBits", {x, weights, scales, zeros},
                            {{"K", 4}, {"N", 2}, {"bits", 2}, {"block_size", 16}}));
  }
  const auto outputs = run_graph(model.imported(), {floats({1, 4}, {1, 10, 100, 1000})});
  EXPECT_EQ(doubles(outputs[0]), (Doubles{988, -594.5}));
  EXPECT_EQ(doubles(outputs[1]), (Doubles{2099, -1150}));
  EXPECT_EQ(doubles(outputs[2]), (Doubles{1543.5, -1150}));
}

}  // namespace
}  // namespace kvant::core::testing
