#include <cmath>

#include "test/serialization/onnx/onnx_writer.h"

// Operators whose results a detour through float32 would change.
namespace kvant::core::testing {
namespace {

constexpr int onnx_float32 = 1;
constexpr int onnx_int64 = 7;
constexpr int onnx_float16 = 10;
constexpr int onnx_float64 = 11;
constexpr std::int64_t odd = (1 << 24) + 1;  // the first integer that float32 lacks

Tensor int64_list(const Ints& values) {
  return Tensor::of_ints(DType::int64, {std::ssize(values)}, values);
}

template <class T>
Tensor list_of(DType dtype, const std::vector<T>& values) {
  return {dtype, {std::ssize(values)}, Bytes::copy_of(values.data(), values.size() * sizeof(T))};
}
Tensor float64_list(const Doubles& values) { return list_of(DType::float64, values); }
Tensor uint64_list(const std::vector<std::uint64_t>& values) {
  return list_of(DType::uint64, values);
}

class OnnxNumbers : public ::testing::Test {
 protected:
  std::string given(const Tensor& x) {
    inputs.push_back(x);
    return model.input(text("x", inputs.size()), x.dtype(), x.shape().dims());
  }
  std::string cast(const std::string& x, int type) {
    return model.node("Cast", {x}, {{"to", type}});
  }
  std::string wide(const Ints& values) { return cast(given(int64_list(values)), onnx_float64); }

  void expect(const std::string& name, const Tensor& value) {
    model.output(name);
    expected.push_back(value);
  }
  void expect_whole(const std::string& name, const Ints& values) {
    expect(cast(name, onnx_int64), int64_list(values));
  }
  void check(int opset = 19) {
    for (const char* backend : {"reference", "cpu"}) {
      const auto outputs = run_graph(model.imported(opset), inputs, {.backend = backend});
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(identical(outputs[i].codes(), expected[i]))
            << "output " << i << " on " << backend;
      }
    }
  }

  OnnxWriter model;
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
};

TEST_F(OnnxNumbers, CastLikeRoundsToFloat16WhereverItsModelComesFrom) {
  const Tensor half(DType::float16, {1});
  const Tensor reals = floats({2}, {2049, 1.0001F});
  const std::string x = given(reals);
  const std::string stored = model.constant(half);
  const std::string codes = model.code(DType::int8, 1);
  for (const std::string& like :
       {stored, given(half), model.node("Neg", {stored}), cast(codes, onnx_float16),
        model.node("DequantizeLinear", {codes, stored})}) {
    expect(model.node("CastLike", {x, like}), floats({2}, {2048, 1}));
  }
  expect(model.node("CastLike", {x, cast(stored, onnx_float32)}), reals);
  check();
}

TEST_F(OnnxNumbers, IntegersStayExactThroughFloat64) {
  const Ints values = {odd, -odd, (std::int64_t{1} << 53) - 1};
  const std::string x = wide(values);
  expect_whole(x, values);
  expect_whole(model.node("CastLike", {given(int64_list(values)), x}), values);
  expect_whole(model.node("Gather", {x, model.list({1, 0})}), {-odd, odd});
  expect_whole(model.node("Pad", {wide({odd}), model.list({1, 0})}), {0, odd});
  expect_whole(model.node("ReduceMin", {wide({-odd + 1, -odd, 3})}), {-odd});
  expect_whole(model.node("ArgMax", {wide({odd - 1, odd})}), {1});
  expect_whole(model.node("ReduceSum", {wide({odd, odd, 1})}), {2 * odd + 1});
  OnnxWriter branch("b");
  branch.output(branch.node("Identity", {x}));
  expect_whole(model.node("If", {given(bools({}, {1}))},
                          {{"then_branch", branch.branch()}, {"else_branch", branch.branch()}}),
               values);
  check();
}

TEST_F(OnnxNumbers, Float64ArithmeticKeepsItsPrecision) {
  const std::string x = wide({3 * odd, -3 * odd - 1});
  const std::string three = model.float64_scalar(3);
  const std::string limit = model.float64_scalar(odd);
  expect_whole(model.node("Floor", {model.node("Div", {x, three})}), {odd, -odd - 1});
  expect_whole(model.node("Sub", {model.node("Mul", {x, three}), x}), {6 * odd, -6 * odd - 2});
  expect_whole(model.node("Mod", {x, three}, {{"fmod", 1}}), {0, -1});
  expect_whole(model.node("Clip", {x, model.node("Neg", {limit}), limit}), {odd, -odd});
  expect_whole(model.node("Sqrt", {model.node("Pow", {wide({odd}), model.scalar(2)})}), {odd});
  expect_whole(model.node("Greater", {limit, wide({odd - 1, odd})}), {1, 0});
  expect_whole(model.node("Range", {limit, model.float64_scalar(odd + 4), three}), {odd, odd + 3});
  // 100 * 0.29 is just below 29 in float64, and 29 in float32.
  expect_whole(model.node("Mul", {wide({100}), model.float64_scalar(0.29)}), {28});
  check();
}

TEST_F(OnnxNumbers, Float64GoesInAndComesOutWhole) {
  constexpr double tiny = 0x1p-40;
  const std::string x = given(float64_list({1 + tiny, 1, 1 + 2 * tiny}));
  const std::string weights = model.constant(float64_list({1, -2, 1}));
  expect(model.node("MatMul", {x, weights}), float64_list({3 * tiny}).reshaped({}));
  expect(model.node("ReduceMean", {x}), float64_list({1 + tiny}));
  expect(model.node("CumSum", {x, model.list({0})}),
         float64_list({1 + tiny, 2 + tiny, 3 + 3 * tiny}));
  expect(model.node("Max", {x, model.float64_scalar(1 + tiny)}),
         float64_list({1 + tiny, 1 + tiny, 1 + 2 * tiny}));
  expect(model.node("TopK", {x, model.list({2})}, {}, {"best", "places"})[1], int64_list({2, 0}));
  expect(model.node("ScatterElements", {x, model.list({1, 0, 0}), x}, {{"reduction", "add"}}),
         float64_list({3 + 3 * tiny, 2 + tiny, 1 + 2 * tiny}));
  expect(model.node("NonZero", {given(float64_list({0, 1e-300}))}),
         int64_list({1}).reshaped({1, 1}));
  // In float32, but still float64 to the file.
  expect(model.node("Softsign", {x}), float64_list({0.5, 0.5, 0.5}));
  const std::string image = model.node("Reshape", {x, model.list({1, 1, 3})});
  expect(model.node("Conv", {image, image}, {{"kernel_shape", Ints{3}}}),
         float64_list({3}).reshaped({1, 1, 1}));
  check();
}

TEST_F(OnnxNumbers, Float64FunctionsAreWithinAFewLastPlaces) {
  Doubles values;
  for (int i = -400; i < 400; ++i)
    values.push_back((i % 2 == 0 ? 1 : -1) * std::exp(i / (i < 0 ? 20.0 : 62.0)));
  const std::string x = given(float64_list(values));
  const std::pair<const char*, double (*)(double)> functions[] = {
      {"Exp", [](double v) { return std::exp(v); }},
      {"Sin", [](double v) { return std::sin(v); }},
      {"Cos", [](double v) { return std::cos(v); }},
      {"Tanh", [](double v) { return std::tanh(v); }},
      {"Sigmoid", [](double v) { return 1 / (1 + std::exp(-v)); }},
      {"Log", [](double v) { return std::log(std::abs(v)); }}};
  for (const auto& [name, function] : functions) {
    model.output(model.node(name, {name == std::string("Log") ? model.node("Abs", {x}) : x}));
  }
  model.output(model.node("Softmax", {given(float64_list({1000, 1000 + 1e-9}))}));
  const auto outputs = run_graph(model.imported(), inputs);
  for (std::size_t k = 0; k < std::size(functions); ++k) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double wanted = functions[k].second(values[i]);
      EXPECT_NEAR(outputs[k].codes().data<double>()[i], wanted, 1e-15 * std::abs(wanted))
          << functions[k].first << " of " << values[i];
    }
  }
  EXPECT_NEAR(outputs.back().codes().data<double>()[1], 0.5 + 0.25e-9, 1e-13);
}

TEST_F(OnnxNumbers, Uint64HasNoSign) {
  constexpr std::uint64_t top = std::uint64_t{1} << 63;
  const std::string x = given(uint64_list({top + 7, 5, UINT64_MAX}));
  const std::string ten = model.constant(uint64_list({10}));
  expect(model.node("Div", {x, ten}), uint64_list({(top + 7) / 10, 0, UINT64_MAX / 10}));
  expect(model.node("Mod", {x, ten}), uint64_list({5, 5, 5}));
  expect(model.node("Add", {x, ten}), uint64_list({top + 17, 15, 9}));
  expect(model.node("Clip", {x, ten}), uint64_list({top + 7, 10, UINT64_MAX}));
  expect(model.node("Abs", {x}), inputs[0]);
  expect(model.node("Less", {x, ten}), bools({3}, {0, 1, 0}));
  expect(model.node("ReduceMin", {x}), uint64_list({5}));
  expect(model.node("ArgMax", {x}), int64_list({2}));
  expect(model.node("TopK", {x, model.list({2})}, {}, {"best", "places"})[1], int64_list({2, 0}));
  expect(cast(x, onnx_float32), floats({3}, {0x1p63F, 5, 0x1p64F}));
  expect(cast(given(floats({3}, {0x1.8p63F, -1, 1e30F})), 13),
         uint64_list({top + top / 2, 0, UINT64_MAX}));
  expect(cast(cast(x, 12), onnx_int64), int64_list({7, 5, UINT32_MAX}));
  check();
}

TEST_F(OnnxNumbers, Bfloat16RoundsToEvenAndKeepsItsTypeAtThePorts) {
  const Tensor brain = list_of<std::uint16_t>(DType::bfloat16, {0x3f80, 0xc040});
  const std::string x = given(floats({3}, {257, 259, 3.4e38F}));
  expect(model.node("CastLike", {x, model.constant(brain)}), floats({3}, {256, 260, infinity}));
  model.output(model.node("Neg", {given(brain)}), DType::bfloat16, {2});
  expected.push_back(list_of<std::uint16_t>(DType::bfloat16, {0xbf80, 0x4040}));
  check();
}

TEST_F(OnnxNumbers, EveryHalfConvertsAlikeOnEveryBackend) {
  std::vector<std::uint16_t> halves;
  std::vector<float> wide;
  std::vector<float> ties;
  std::vector<std::uint16_t> evens;
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = std::max(bits >> 10, 1) - 25;
    const auto steps = static_cast<float>(bits < 1024 ? bits : 1024 + bits % 1024);
    halves.push_back(static_cast<std::uint16_t>(bits | 0x8000));
    wide.push_back(-std::ldexp(steps, exponent));
    ties.push_back(std::ldexp(steps + 0.5F, exponent));
    evens.push_back(static_cast<std::uint16_t>(bits + bits % 2));
  }
  expect(cast(given(list_of(DType::float16, halves)), onnx_float32), list_of(DType::float32, wide));
  model.output(cast(given(list_of(DType::float32, ties)), onnx_float16), DType::float16, {0x7c00});
  expected.push_back(list_of(DType::float16, evens));
  const std::string x =
      model.node("Cast", {given(list_of(DType::float32, ties))}, {{"to", onnx_float16}});
  model.output(model.node("QuantizeLinear", {x, model.scalar(256)}));
  Ints codes;
  for (const std::uint16_t half : evens)
    codes.push_back(std::lrint(std::min(widen_half(half) / 256, 255.0F)));
  expected.push_back(Tensor::of_ints(DType::uint8, {0x7c00}, codes));
  check();
}

TEST_F(OnnxNumbers, AnIntegerToARealPowerIsTruncated) {
  const std::string bases = given(int64_list({8, 49, odd - 2, 81, odd, 3, 2, -2}));
  const std::string exponents = given(floats({8}, {0.5F, 0.5F, 0.5F, 0.75F, 1, 20, -1, 3}));
  expect(model.node("Pow", {bases, exponents}),
         int64_list({2, 7, 4095, 27, odd, 3486784401, 0, -8}));
  expect(model.node("Pow", {given(int32_list({3})), model.float64_scalar(3.5)}), int32_list({46}));
  check();
}

// Twice the source place of output `i`, as a fraction.
std::pair<std::int64_t, std::int64_t> doubled_place(const std::string& grid, std::int64_t from,
                                                    std::int64_t to, std::int64_t i) {
  if (grid == "asymmetric") return {2 * i * from, to};
  if (grid == "align_corners") return {2 * i * (from - 1), to - 1};
  return {(2 * i + 1) * from - (grid == "tf_half_pixel_for_nn" ? 0 : to), to};
}

// The first input place that is not too early, found by comparing integers.
std::int64_t nearest_source(const std::string& rounding, std::int64_t numerator,
                            std::int64_t denominator) {
  for (std::int64_t k = 0;; ++k) {
    if ((rounding == "floor" && numerator < (2 * k + 2) * denominator) ||
        (rounding == "ceil" && numerator <= 2 * k * denominator) ||
        (rounding == "round_prefer_ceil" && numerator < (2 * k + 1) * denominator) ||
        (rounding == "round_prefer_floor" && numerator <= (2 * k + 1) * denominator)) {
      return k;
    }
  }
}

TEST_F(OnnxNumbers, NearestResizingToSizesUsesExactPlaces) {
  for (const std::int64_t from : {2, 14, 26, 30}) {
    const std::string x = given(counting({from}));
    for (const std::int64_t to : {23, 41, 44, 46, 47}) {
      for (const std::string grid :
           {"asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel",
            "half_pixel_symmetric", "tf_half_pixel_for_nn"}) {
        for (const std::string rounding :
             {"floor", "ceil", "round_prefer_ceil", "round_prefer_floor"}) {
          Ints sources;
          for (std::int64_t i = 0; i < to; ++i) {
            const auto [numerator, denominator] = doubled_place(grid, from, to, i);
            sources.push_back(std::min(nearest_source(rounding, numerator, denominator), from - 1));
          }
          expect(model.node("Resize", {x, "", "", model.list({to})},
                            {{"coordinate_transformation_mode", grid}, {"nearest_mode", rounding}}),
                 int32_list(sources));
        }
      }
    }
  }
  check();
}

TEST_F(OnnxNumbers, InterpolationStaysAccurateFarAlongAnAxis) {
  constexpr std::int64_t from = 4096;
  constexpr std::int64_t to = 6000;
  std::vector<float> comb(from);
  for (std::int64_t i = 1; i < from; i += 2) comb[i] = 1;
  const std::string x = given(floats({from}, comb));
  for (const int antialias : {0, 1}) {
    model.output(model.node("Resize", {x, "", "", model.list({to})},
                            {{"mode", "linear"},
                             {"antialias", antialias},
                             {"coordinate_transformation_mode", "align_corners"}}));
  }
  Doubles wanted;
  for (std::int64_t i = 0; i < to; ++i) {
    wanted.push_back(1 -
                     std::abs(std::fmod(static_cast<double>(i) * (from - 1) / (to - 1), 2) - 1));
  }
  for (const QuantizedTensor& output : run_graph(model.imported(19), inputs)) {
    EXPECT_TRUE(close_to(output, wanted, 1e-6));
  }
}

}  // namespace
}  // namespace kvant::core::testing
