#include <cmath>

#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "quantization/comparison.h"
#include "quantization/equalization.h"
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
    // No factor passes through it, so equalizing is no way out.
    if (layer == 1) x = net.add("bend", Unary{{UnaryOp::tanh}}, {x});
  }
  return net.giving(x);
}

Samples samples_for(const Model& model, std::int64_t count = 40) {
  return samples_in({Random(5).tensor(DType::float32, {count, width})}, model.graph());
}

float compared_decibels(const Model& model, const QuantizedModel& result) {
  return compare_models(model, *result.model, samples_for(model), {}).outputs[0].decibels();
}

TEST(Precision, RaisesOnlyWhatAnOutlierSpoils) {
  const Model model = outlier_model();
  const QuantizedModel result = quantize_model(model, samples_for(model), {});
  ASSERT_EQ(result.choice.rejected.size(), 1U);
  EXPECT_LT(result.choice.rejected[0].agreement.snr_db, 10);
  EXPECT_GT(compared_decibels(model, result), 35);
  EXPECT_NEAR(result.choice.chosen.agreement.snr_db, compared_decibels(model, result), 2);
  EXPECT_GT(result.choice.chosen.agreement.cosine, 0.9995);
  EXPECT_EQ(result.measured_samples, 10);
  EXPECT_TRUE(result.layers_at(Level::floats).empty());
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
  EXPECT_EQ(result.choice.rejected.size(), 2U);
  EXPECT_EQ(result.choice.chosen.precision.scheme, ModelScheme::int8);
  EXPECT_EQ(result.layers_at(Level::floats), std::vector<std::string>{"fc2"});
  EXPECT_EQ(result.raised_layers.size(), 1U);
  EXPECT_GE(compared_decibels(model, result), 20);
}

TEST(Precision, KeepsInt8AtEndsThatTheAppExpectsAsCodes) {
  const Model model = wide_weights_model();
  const QuantizedModel result = quantize_model(model, samples_for(model),
                                               {.quantize_inputs = true, .quantize_outputs = true});
  const Graph& graph = result.model->graph();
  EXPECT_EQ(graph[graph.inputs[0].value].dtype, DType::int8);
  EXPECT_EQ(graph[graph.outputs[0].value].dtype, DType::int8);
  EXPECT_EQ(result.layers_at(Level::floats), std::vector<std::string>{"fc2"});
  EXPECT_GE(compared_decibels(model, result), 20);
}

TEST(Precision, JudgesAClassNumberByTheScoresBehindIt) {
  FloatNetwork net;
  const Model model =
      net.giving(net.graph.add_layer(ArgExtreme{}, {past_an_outlier(net)}, DType::int64));
  const QuantizedModel result = quantize_model(model, samples_for(model), {});
  EXPECT_EQ(result.choice.rejected.size(), 1U);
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
  EXPECT_EQ(result.choice.rejected.size(), 1U);
}

TEST(Precision, JudgesBySamplesThatSetNoRanges) {
  FloatNetwork net;
  const ValueId x = net.graph.add_input("x", DType::float32, {1, width});
  const Model model = net.giving(net.add("fc", MatMul{}, {x, net.weights({width, width})}));
  Samples samples = samples_for(model);
  samples.read = [read = samples.read](std::int64_t index) {
    std::vector<Tensor> inputs = read(index);
    for (std::int64_t i = 0; is_held_out(index, 40) && i < width; ++i)
      inputs[0].data<float>()[i] *= 4;
    return inputs;
  };
  const auto result =
      quantize_model(model, samples, {.scheme = ModelScheme::int8, .min_snr_db = 0});
  EXPECT_LT(result.choice.chosen.agreement.snr_db, 8);
  // The file's ranges cover them all the same.
  EXPECT_GT(compare_models(model, *result.model, samples, {}).outputs[0].decibels(), 30);
  EXPECT_FALSE(result.had_alike_samples);
  samples.read = [read = samples.read](std::int64_t /*index*/) { return read(0); };
  EXPECT_TRUE(quantize_model(model, samples, {}).had_alike_samples);
}

// Channels that differ a hundredfold: from a norm into matmuls, and into a depthwise convolution.
Model uneven_channels_model() {
  FloatNetwork net;
  const auto uneven = [&](const Shape& shape, std::int64_t stride, float factor) {
    const Tensor floats = net.random.tensor(DType::float32, shape, 0.5F);
    for (std::int64_t i = 0; i < floats.count(); ++i)
      floats.data<float>()[i] *= i / stride % width < 2 ? factor : 1;
    return net.graph.add_constant(floats);
  };
  ValueId x = net.graph.add_input("x", DType::float32, {1, 4, 4, width});
  x = net.add("norm", Normalization{}, {x, uneven({width}, 1, 100), uneven({width}, 1, 100)});
  x = net.add("fc", MatMul{}, {x, uneven({width, width}, width, 0.01F)});
  x = net.add("bend", Unary{{UnaryOp::tanh}}, {x});
  x = net.add("expand", Convolution{}, {x, uneven({width, 1, 1, width}, width, 100)});
  x = net.add("leak", Unary{{UnaryOp::leaky_relu, 0.2F}}, {x});
  return net.giving(
      net.add("depthwise", Convolution{.groups = width}, {x, uneven({width, 3, 3, 1}, 9, 0.01F)}));
}

TEST(Equalization, KeepsEveryBitInFloatAndSavesInt8) {
  const Model model = uneven_channels_model();
  const Samples samples =
      samples_in({Random(5).tensor(DType::float32, {40, 4, 4, width})}, model.graph());
  Graph graph = model.graph();
  ASSERT_TRUE(equalize(graph, samples, {}));
  const Comparison same = compare_models(model, Model(graph), samples, {});
  EXPECT_EQ(same.outputs[0].noise, 0);
  EXPECT_EQ(same.layers.size(), 3U);
  for (const LayerDifference& layer : same.layers) EXPECT_EQ(layer.noise, 0) << layer.name;

  const auto plain = quantize_model(model, samples, {.min_snr_db = 0});
  const auto evened = quantize_model(model, samples, {});
  EXPECT_LT(plain.choice.chosen.agreement.snr_db, 10);
  EXPECT_GT(evened.choice.chosen.agreement.snr_db, 25);
  EXPECT_TRUE(evened.raised_layers.empty() && evened.choice.rejected.empty());
}

TEST(Blame, NamesWhatGainsMostAndSaysHowMuch) {
  for (const Model& model : {outlier_model(), wide_weights_model()}) {
    QuantizeOptions options{.scheme = ModelScheme::int8, .min_snr_db = 0};
    const QuantizedModel first = quantize_model(model, samples_for(model), options);
    const Blame blame = compare_models(model, *first.model, samples_for(model), {}).blame;
    EXPECT_LE(blame.layers.size(), 2U);
    EXPECT_GE(blame.gain_db, 9);
    options.keep_float = blame.layers;
    const QuantizedModel second = quantize_model(model, samples_for(model), options);
    EXPECT_NEAR(compared_decibels(model, second) - compared_decibels(model, first), blame.gain_db,
                3);
  }
}

TEST(Comparison, DoesNotPairAFusedLayerWithAPartOfIt) {
  const auto network = [](bool is_fused) {
    FloatNetwork net;
    const ValueId x = net.graph.add_input("x", DType::float32, {1, width});
    const ValueId gain = net.weights({width});
    const ValueId norm =
        net.add("norm", Normalization{}, is_fused ? ValueIds{x, gain} : ValueIds{x});
    net.graph[norm].name = is_fused ? "gained" : "divided";
    return net.giving(net.add("end", Unary{{UnaryOp::tanh}}, {norm}));
  };
  const Model model = network(true);
  const Comparison comparison = compare_models(model, network(false), samples_for(model), {});
  ASSERT_EQ(comparison.layers.size(), 1U);
  EXPECT_EQ(comparison.layers[0].name, "end");
}

TEST(Agreement, CountsEqualBestClassesAndALanguageModelsDivergence) {
  const std::vector<float> expected = {0, 1, 2, 1};
  const std::vector<float> actual = {1, 0, 7, 6};
  AgreementSums scores("scores");
  scores.add({2, 2}, expected, actual);
  EXPECT_EQ(scores.total().same_best, 0.5F);
  EXPECT_FALSE(scores.total().divergence);
  AgreementSums logits("logits");
  logits.add({1, 2, 2}, expected, actual);
  EXPECT_NEAR(logits.total().divergence.value(), std::tanh(0.5) / 2, 1e-6);
}

}  // namespace
}  // namespace kvant::core::testing
