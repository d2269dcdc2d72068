#include "test/backends/backend_suite.h"

#include <cstdlib>

#include "backends/reference/reference_backend.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {

Encoding Case::encoding(DType dtype, float range) {
  if (is_float(dtype)) return {dtype, {}};
  const QuantParams usual = random.activation(dtype, range);
  if (random.integer(0, 39) != 0) return {dtype, usual};
  return {dtype, QuantParams::per_tensor(random.pick({0.0F, 1e-40F, 1e-12F, -usual.scale()}),
                                         usual.zero_point())};
}

std::int64_t Case::size(std::int64_t most) {
  const std::int64_t edge =
      random.pick({1, 2, 4, 8, 16, 24, 32, 48, 64, 128}) + random.pick({-1, 0, 0, 1});
  return edge >= 1 && edge <= most && random.flip() ? edge : random.integer(1, most);
}

ValueId Case::input(const Encoding& encoding, const Shape& shape) {
  inputs.push_back(random.tensor(encoding.dtype, shape));
  return graph.add_input(text("x", inputs.size()), encoding.dtype, shape.dims(), encoding.quant);
}

ValueId Case::constant(const Encoding& encoding, const Shape& shape) {
  return graph.add_constant({random.tensor(encoding.dtype, shape), encoding.quant});
}

ValueId Case::add(const Layer& layer, const ValueIds& operands, const Encoding& output) {
  return graph.add_layer(layer, operands, output.dtype, output.quant);
}

void BackendSuite::compare(CaseMaker make_case) {
  const char* asked = std::getenv("KVANT_TEST_ROUNDS");  // NOLINT(concurrency-mt-unsafe)
  const int rounds = asked != nullptr ? std::stoi(asked) : GetParam().rounds;
  for (int seed = 0; seed < rounds; ++seed) {
    Case made(seed);
    make_case(made);
    keep_seed(made.graph);
    const auto model = std::make_shared<const Model>(made.graph);
    const auto expected = Runner(model, Settings{.backend = "reference"}).run_on(made.inputs);
    Backends backends;
    backends.push_back(GetParam().make());
    backends.push_back(std::make_unique<ReferenceBackend>());
    Runner runner(model, std::move(backends));
    // The second run finds the first one's leftovers in the arena.
    for (int run = 0; run < 2; ++run) {
      const auto actual = runner.run_on(made.inputs);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(identical(actual[i], expected[i]))
            << text("seed ", seed, ", from ", made.graph[made.graph.inputs[0].value], " by ",
                    runner.program().kernel_name(0));
      }
    }
    const Program& program = runner.program();
    for (std::size_t i = 0; i < program.graph().nodes.size(); ++i) {
      if (program.kernel_name(i) != "reference") continue;
      const Node& node = program.graph().nodes[i];
      const Operands operands = program.graph().operands(node);
      ASSERT_TRUE(GetParam().may_leave(node.layer, operands))
          << text("seed ", seed, ": the reference backend ran a ", node.layer.name(), " from ",
                  operands.input(0), " to ", operands.output());
    }
  }
}

TEST_P(BackendSuite, Convolution) { compare(convolution_case); }
TEST_P(BackendSuite, PointwiseConvolution) { compare(pointwise_case); }
TEST_P(BackendSuite, Wide3x3Convolution) { compare(wide_3x3_case); }
TEST_P(BackendSuite, ProductWithFewLargeInputs) { compare(calm_gemm_case); }
TEST_P(BackendSuite, FloatConvolution) { compare(float_convolution_case); }
TEST_P(BackendSuite, ConvolutionOverThreeAxes) { compare(volume_case); }
TEST_P(BackendSuite, ConvolutionWithComputedWeights) { compare(computed_weights_case); }
TEST_P(BackendSuite, WideMatMul) { compare(wide_matmul_case); }
TEST_P(BackendSuite, FloatBlock) { compare(float_block_case); }
TEST_P(BackendSuite, Power) { compare(power_case); }
TEST_P(BackendSuite, DepthwiseConvolution) { compare(depthwise_case); }
TEST_P(BackendSuite, TransposedConvolution) { compare(transposed_convolution_case); }
TEST_P(BackendSuite, FullyConnected) { compare(fully_connected_case); }
TEST_P(BackendSuite, DynamicProductsOfOneInput) { compare(projections_case); }
TEST_P(BackendSuite, Int4MatMul) { compare(int4_matmul_case); }
TEST_P(BackendSuite, MatMulOfTwoComputedTensors) { compare(computed_matmul_case); }
TEST_P(BackendSuite, SpelledOutAttention) { compare(spelled_out_attention_case); }
TEST_P(BackendSuite, Attention) { compare(attention_case); }
TEST_P(BackendSuite, BlockMatMul) { compare(block_matmul_case); }
TEST_P(BackendSuite, HalfMatMul) { compare(half_matmul_case); }
TEST_P(BackendSuite, PagedAttention) { compare(paged_attention_case); }
TEST_P(BackendSuite, Sampling) { compare(sampling_case); }
TEST_P(BackendSuite, RotaryEmbedding) { compare(rotary_embedding_case); }
TEST_P(BackendSuite, FloatEpilogue) { compare(float_epilogue_case); }
TEST_P(BackendSuite, Stem) { compare(stem_case); }
TEST_P(BackendSuite, ResidualBlock) { compare(residual_block_case); }
TEST_P(BackendSuite, Binary) { compare(binary_case); }
TEST_P(BackendSuite, Unary) { compare(unary_case); }
TEST_P(BackendSuite, Pooling) { compare(pooling_case); }
TEST_P(BackendSuite, Masks) { compare(mask_case); }
TEST_P(BackendSuite, DynamicQuantize) { compare(dynamic_quantize_case); }
TEST_P(BackendSuite, Reduce) { compare(reduce_case); }
TEST_P(BackendSuite, Softmax) { compare(softmax_case); }
TEST_P(BackendSuite, Normalization) { compare(normalization_case); }
TEST_P(BackendSuite, LongSum) { compare(long_sum_case); }
TEST_P(BackendSuite, Recurrent) { compare(recurrent_case); }
TEST_P(BackendSuite, Resize) { compare(resize_case); }
TEST_P(BackendSuite, Movement) { compare(movement_case); }

}  // namespace kvant::core::testing
