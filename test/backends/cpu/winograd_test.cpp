#include "backends/cpu/instruction_sets.h"
#include "layers/nn/convolution.h"
#include "test/backends/cases.h"

namespace kvant::core::testing {
namespace {

std::vector<std::string> sets_with_tiles() {
  std::vector<std::string> sets = cpu::available_instruction_sets();
  std::erase_if(sets, [](const auto& isa) { return cpu::micro_kernels(isa).winograd == nullptr; });
  return sets;
}

class WinogradTiles : public ::testing::TestWithParam<std::string> {
 protected:
  // Compares the plain int32 sums with the reference's, and returns the kernel's name.
  static std::string convolve(const QuantizedTensor& input, const QuantizedTensor& weights) {
    Graph graph;
    const ValueId x =
        graph.add_input("x", DType::uint8, input.codes().shape().dims(), input.params());
    graph.add_output("y", graph.add_layer(Convolution{{.padding = Window::Padding::same}},
                                          {x, graph.add_constant(weights)}, DType::int32));
    Runner runner(std::make_shared<const Model>(graph),
                  Settings{.backend = "cpu", .isa = GetParam(), .threads = 1});
    EXPECT_TRUE(identical(runner.run_on({input.codes()})[0], run_graph(graph, {input.codes()})[0]));
    return runner.program().kernel_name(0);
  }

  static QuantizedTensor largest_codes(const Shape& shape, std::int32_t zero_point) {
    return {Tensor::of_ints(DType::uint8, shape, Ints(shape.count(), 255)),
            QuantParams::per_tensor(1, zero_point)};
  }

  static std::string large_tiles() { return "int8 winograd 4x4 " + GetParam(); }
};

TEST_P(WinogradTiles, GiveWayBeforeSumsOverflow) {
  const auto kernel_for = [](std::int64_t channels) {
    return convolve(largest_codes({1, 16, 16, channels}, 0),
                    largest_codes({32, 3, 3, channels}, 128));
  };
  // 255 * 127 * 9 * 115 is just below 2^25.
  EXPECT_EQ(kernel_for(115), large_tiles());
  EXPECT_NE(kernel_for(116), large_tiles());
}

TEST_P(WinogradTiles, GiveWayBeforeWeightsOverflow) {
  // Stripes of two pixels make the largest transformed terms.
  const QuantizedTensor stripes = largest_codes({1, 16, 16, 64}, 0);
  for (std::int64_t i = 0; i < stripes.codes().count(); ++i) {
    if ((i / 64 / 2 + i / 64 / 16 / 2) % 2 == 0) stripes.codes().data<std::uint8_t>()[i] = 0;
  }
  EXPECT_EQ(convolve(stripes, largest_codes({64, 3, 3, 64}, 28)), large_tiles());
  EXPECT_NE(convolve(stripes, largest_codes({64, 3, 3, 64}, 27)), large_tiles());
}

INSTANTIATE_TEST_SUITE_P(Cpu, WinogradTiles, ::testing::ValuesIn(sets_with_tiles()),
                         [](const auto& set) { return set.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(WinogradTiles);

}  // namespace
}  // namespace kvant::core::testing
