#include <algorithm>

#include "backends/cpu/instruction_sets.h"
#include "layers/nn/convolution.h"
#include "test/backends/cases.h"

// The values at which checked products and Winograd tiles would first go wrong.
namespace kvant::core::testing {
namespace {

class Avx2Limits : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto sets = cpu::available_instruction_sets();
    if (std::find(sets.begin(), sets.end(), "avx2") == sets.end()) GTEST_SKIP() << "no AVX2";
  }

  // Compares the plain int32 sums with the reference's, and returns the kernel's name.
  static std::string convolve(const QuantizedTensor& input, const QuantizedTensor& weights) {
    Graph graph;
    const ValueId x =
        graph.add_input("x", DType::uint8, input.codes().shape().dims(), input.params());
    graph.add_output("y", graph.add_layer(Convolution{{.padding = Window::Padding::same}},
                                          {x, graph.add_constant(weights)}, DType::int32));
    Runner runner(std::make_shared<const Model>(graph),
                  Settings{.backend = "cpu", .isa = "avx2", .threads = 1});
    EXPECT_TRUE(identical(runner.run_on({input.codes()})[0], run_graph(graph, {input.codes()})[0]));
    return runner.program().kernel_name(0);
  }

  template <class Code>
  static QuantizedTensor bytes(const Shape& shape, std::int32_t zero_point, const Code& code) {
    const Tensor tensor(DType::uint8, shape);
    for (std::int64_t i = 0; i < shape.count(); ++i)
      tensor.data<std::uint8_t>()[i] = static_cast<std::uint8_t>(code(i));
    return {tensor, QuantParams::per_tensor(1, zero_point)};
  }
};

TEST_F(Avx2Limits, TheCheckPassesNoPairThatSaturates) {
  constexpr std::int64_t depth = 256;
  const auto largest = bytes({16, 1, 1, depth}, 128, [](std::int64_t) { return 255; });
  for (const std::int32_t zero_point : {0, 100, 128, 255}) {
    // Each row has one pair of codes among zero points, so that no row tile has too many outliers.
    const auto pairs = bytes({1, 64, 64, depth}, zero_point, [&](std::int64_t i) -> std::int64_t {
      const std::int64_t row = i / depth;
      if (i % depth / 2 != row % (depth / 2)) return zero_point;
      const std::int64_t first = row % 64 * 4 + row % 64 / 16;
      const std::int64_t edge = 2 * clamped(zero_point, 64, 192) + (row / 64 % 2 == 0 ? 128 : -128);
      return i % 2 == 0 ? first : clamped<std::int64_t>(edge - first + row / 128 - 16, 0, 255);
    });
    EXPECT_EQ(convolve(pairs, largest), "int8 checked gemm avx2");
  }
}

TEST_F(Avx2Limits, ASingleRowIsExactAtTheEndsOfBothRanges) {
  // The input's zero point decides whether the weights are packed signed or unsigned.
  for (const std::int32_t zero_point : {0, 128}) {
    for (const int code : {0, 255}) {
      EXPECT_EQ(
          convolve(bytes({1, 1, 1, 100}, zero_point, [&](std::int64_t) { return code; }),
                   bytes({23, 1, 1, 100}, 120, [](std::int64_t i) { return i / 100 % 2 * 255; })),
          "int8 checked gemm avx2");
    }
  }
}

TEST_F(Avx2Limits, SmallWinogradTilesTakeWhatLargeOnesCannot) {
  EXPECT_EQ(convolve(bytes({1, 8, 8, 116}, 0, [](std::int64_t) { return 255; }),
                     bytes({16, 3, 3, 116}, 128, [](std::int64_t) { return 255; })),
            "int8 winograd 2x2 avx2");
}

}  // namespace
}  // namespace kvant::core::testing
