#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "quantization/comparison.h"
#include "quantization/quantizer.h"
#include "test/quantization/float_network.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

constexpr std::int64_t width = 16;

// As in a transformer's residual stream, one channel is huge, and nothing that follows reads it.
ValueId past_an_outlier(FloatNetwork& net) {
  const ValueId x = net.graph.add_input("x", DType::float32, {1, width});
  std::vector<float> bias(width);
  std::vector<float> gain(width, 1);
  bias[0] = 3000;
  gain[0] = 0;
  const auto constant = [&](const auto& list) {
    return net.graph.add_constant(Tensor::of_floats({width}, list));
  };
  const ValueId first =
      net.add("first", MatMul{}, {x, net.weights({width, width}), constant(bias)});
  const ValueId stream = net.add("stream", Binary{}, {first, x});
  const ValueId gated = net.add("gated", Binary{BinaryOp::multiply}, {stream, constant(gain)});
  const ValueId mixed = net.add("mixed", Binary{}, {gated, x});
  return net.add("last", MatMul{}, {mixed, net.weights({width, width})});
}

Model outlier_model() {
  FloatNetwork net;
  return net.giving(past_an_outlier(net));
}

// Six matmuls. In "fc2", weights that only ever meet zeros are so large that int8 loses the others.
Model wide_weights_model() {
  FloatNetwork net;
  ValueId x = net.graph.add_input("x", DType::float32, {1, width});
  for (int layer = 0; layer < 6; ++layer) {
    const Tensor weights = net.random.tensor(DType::float32, {width, width}, 0.4F);
    for (std::int64_t i = 0; i < width; ++i) {
      if (layer == 1) weights.data<float>()[i * width] = 0;
      if (layer == 2) weights.data<float>()[i] = 500;
    }
    x = net.add(text("fc", layer), MatMul{}, {x, net.graph.add_constant(weights)});
  }
  return net.giving(x);
}

Samples samples_for(const Model& model, std::int64_t count = 40) {
  return samples_in({Random(5).tensor(DType::float32, {count, width})}, model.graph());
}

float compared_decibels(const Model& model, const QuantizedModel& result) {
  return compare_models(model, *result.model, samples_for(model), {}).outputs[0].decibels();
}

TEST(Precision, LeavesInt8WhereAnOutlierTakesTheRange) {
  const Model model = outlier_model();
  const QuantizedModel result = quantize_model(model, samples_for(model), {});
  EXPECT_EQ(result.choice.chosen.precision.scheme, ModelScheme::dynamic);
  ASSERT_EQ(result.choice.rejected.size(), 1U);
  EXPECT_LT(result.choice.rejected[0].agreement.snr_db, 10);
  EXPECT_GT(compared_decibels(model, result), 35);
  EXPECT_EQ(result.choice.chosen.agreement.snr_db, compared_decibels(model, result));
  EXPECT_GT(result.choice.chosen.agreement.cosine, 0.9995);
  EXPECT_EQ(result.measured_samples, 40);
  EXPECT_TRUE(result.float_layers.empty());
}

TEST(Precision, RefusesARuinousSchemeUnlessTheBoundIsLowered) {
  const Model model = outlier_model();
  const auto forced = [&](std::optional<float> bound) {
    return quantize_model(model, samples_for(model),
                          {.scheme = ModelScheme::int8, .min_snr_db = bound});
  };
  const QuantizedModel accepted = forced(0);
  EXPECT_LT(compared_decibels(model, accepted), 10);
  EXPECT_TRUE(
      fails_with([&] { forced({}); }, text("at 'y' it keeps ", accepted.choice.chosen.agreement)));
  EXPECT_TRUE(fails_with([&] { forced({}); }, "The scheme dynamic keeps"));
  EXPECT_TRUE(fails_with([&] { forced(not_a_number()); }, "is NaN"));
  EXPECT_TRUE(fails_with(
      [&] {
        quantize_model(model, samples_for(model), {.scheme = ModelScheme::int4, .min_snr_db = 33});
      },
      "The scheme dynamic keeps"));
  EXPECT_TRUE(fails_with([&] { quantize_model(model, samples_for(model), {.min_snr_db = 200}); },
                         "No other choice"));
}

TEST(Precision, KeepsInFloatOnlyTheLayerThatNoSchemeSuits) {
  const Model model = wide_weights_model();
  const QuantizedModel result = quantize_model(model, samples_for(model), {});
  EXPECT_EQ(result.choice.rejected.size(), 3U);
  EXPECT_EQ(result.float_layers, std::vector<std::string>{"fc2"});
  EXPECT_GE(compared_decibels(model, result), 20);
}

TEST(Precision, KeepsInt8AtEndsThatTheAppExpectsAsCodes) {
  const Model model = wide_weights_model();
  const QuantizedModel result = quantize_model(model, samples_for(model),
                                               {.quantize_inputs = true, .quantize_outputs = true});
  const Graph& graph = result.model->graph();
  EXPECT_EQ(graph[graph.inputs[0].value].dtype, DType::int8);
  EXPECT_EQ(graph[graph.outputs[0].value].dtype, DType::int8);
  EXPECT_EQ(result.float_layers, std::vector<std::string>{"fc2"});
  EXPECT_GE(compared_decibels(model, result), 20);
}

TEST(Precision, JudgesAClassNumberByTheScoresBehindIt) {
  FloatNetwork net;
  const Model model =
      net.giving(net.graph.add_layer(ArgExtreme{}, {past_an_outlier(net)}, DType::int64));
  const QuantizedModel result = quantize_model(model, samples_for(model), {});
  EXPECT_EQ(result.choice.chosen.precision.scheme, ModelScheme::dynamic);
  EXPECT_EQ(result.choice.chosen.agreement.output, "last");
}

TEST(Precision, MeasuresASpreadOfTheSamplesWithoutReadingThemAgain) {
  const Model model = outlier_model();
  Samples samples = samples_for(model, 640);
  std::int64_t reads = 0;
  // Only the later samples would show that int8 loses something.
  samples.read = [&, read = samples.read](std::int64_t index) {
    EXPECT_EQ(index, reads++);
    return index < 320 ? std::vector{Tensor(DType::float32, {1, width})} : read(index);
  };
  const QuantizedModel result = quantize_model(model, samples, {});
  EXPECT_EQ(result.measured_samples, 64);
  EXPECT_EQ(result.choice.chosen.precision.scheme, ModelScheme::dynamic);
}

}  // namespace
}  // namespace kvant::core::testing
