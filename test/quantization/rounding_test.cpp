#include "layers/nn/matmul.h"
#include "quantization/comparison.h"
#include "quantization/quantizer.h"
#include "quantization/weight_codes.h"
#include "test/quantization/float_network.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

float decibels_between(const Tensor& exact, const Tensor& rounded) {
  AgreementSums sums("");
  sums.add({}, exact.to_floats(), dequantize(rounded).to_floats());
  return sums.total().snr_db;
}

TEST(Rounding, BlockTypesKeepSixDecibelsForEachBit) {
  const Tensor weights = Random(3).tensor(DType::float32, {70, 512}, 0.1F);
  std::fill_n(weights.data<float>(), 600, 0.0F);
  EXPECT_GT(decibels_between(weights, block_weights(weights, DType::q4_0, {})), 23.5);
  EXPECT_GT(decibels_between(weights, block_weights(weights, DType::q6_k, {})), 35.5);
  EXPECT_GT(decibels_between(weights, block_weights(weights, DType::q8_0, {})), 47.5);
  weights.data<float>()[9] = infinity;
  EXPECT_TRUE(fails_with([&] { block_weights(weights, DType::q4_0, {}); }, "not finite"));
}

TEST(Rounding, FeedbackFactorsTheCovariance) {
  // Term 1 is the larger, so it goes first; what it misses, term 0 makes up for by their
  // regression.
  const Feedback feedback({1, 1, 1, 3}, 2);
  EXPECT_EQ(feedback.order, (std::vector<std::int32_t>{1, 0}));
  EXPECT_FLOAT_EQ(feedback.shares[2], 0.5F / 0.52F);
  for (const float broken : {0.0F, infinity, not_a_number()})
    EXPECT_TRUE(Feedback({broken, 0, 0, broken}, 2).shares.empty());
}

TEST(Rounding, FeedbackGainsWhereInputsGoTogetherAndIsTheSameOnAnyThreads) {
  for (const bool transposed : {false, true}) {
    FloatNetwork net;
    ValueId x = net.graph.add_input("x", DType::float32, {dynamic_size, 8});
    x = net.add("spread", MatMul{}, {x, net.weights({8, 200})});
    x = net.add("fit", MatMul{.transpose_right = transposed},
                {x, net.weights(transposed ? Shape{70, 200} : Shape{200, 70})});
    const Model model = net.giving(x);
    const auto samples = [&](std::uint64_t seed) {
      return samples_in({Random(seed).tensor(DType::float32, {16, 20, 8})}, model.graph());
    };
    const auto compared = [&](const std::optional<Samples>& given, int threads) {
      const QuantizeOptions options{
          .scheme = ModelScheme::int4, .keep_float = {"spread"}, .settings = {.threads = threads}};
      return compare_models(model, *quantize_model(model, given, options).model, samples(2), {})
          .outputs[0];
    };
    EXPECT_GT(compared(samples(1), 1).decibels(), compared({}, 1).decibels() + 6);
    EXPECT_EQ(compared(samples(1), 1).noise, compared(samples(1), 3).noise);
  }
}

}  // namespace
}  // namespace kvant::core::testing
