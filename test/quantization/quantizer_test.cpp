#include "quantization/quantizer.h"

#include <algorithm>

#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/attention.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/nn/softmax.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "quantization/comparison.h"
#include "quantization/histogram.h"
#include "serialization/kvant/model_file.h"
#include "test/quantization/float_network.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

using Scheme = ModelScheme;

// A branching CNN with a dynamic batch, and a matmul of two computed tensors.
Model branching_model() {
  FloatNetwork net;
  net.graph.metadata["labels"] = "a\nb";
  const ValueId x = net.graph.add_input("x", DType::float32, {dynamic_size, 6, 6, 3});
  const Convolution same{{.padding = Window::Padding::same}};
  const ValueId stem = net.add("stem", same, {x, net.weights({8, 3, 3, 3}), net.weights({8})});
  const ValueId act = net.add("act", Unary{{UnaryOp::leaky_relu, 0.1F}}, {stem});
  const ValueId side = net.add("side", same, {act, net.weights({8, 1, 1, 8})});
  const ValueId sum = net.add("sum", Binary{}, {act, side});
  const ValueId both = net.add("both", Concat{3}, {sum, act});
  const ValueId pool = net.add("pool", Pooling{Pooling::Kind::max, {{2, 2}, {2, 2}}}, {both});
  const ValueId rows = net.add("rows", Reshape{Reshape::Mode::sizes, {-1, 9, 16}}, {pool});
  const ValueId pairs = net.add("pairs", MatMul{false, true}, {rows, rows});
  const ValueId flat = net.add("flat", Reshape{Reshape::Mode::sizes, {-1, 81}}, {pairs});
  return net.giving(net.add("head", MatMul{}, {flat, net.weights({81, 10}), net.weights({10})}));
}

Samples random_samples(const Model& model, const Shape& stacked, std::uint64_t seed = 2) {
  return samples_in({Random(seed).tensor(DType::float32, stacked)}, model.graph());
}

std::shared_ptr<const Model> quantized_with(const Model& model, const QuantizeOptions& options) {
  return quantize_model(model, random_samples(model, {64, 6, 6, 3}), options).model;
}

Comparison compared(const Model& model, const Model& other) {
  return compare_models(model, other, random_samples(model, {8, 6, 6, 3}), {});
}

// The operands of a layer: its inputs, then its output.
std::vector<Value> operands_of(const Model& model, std::string_view name) {
  std::vector<Value> operands;
  for (const Node& node : model.graph().nodes) {
    if (node.name != name) continue;
    for (const ValueId id : node.inputs) operands.push_back(model.graph()[id]);
    operands.push_back(model.graph()[node.outputs[0]]);
  }
  return operands;
}

std::string dtypes_of(const Model& model, std::string_view name) {
  std::string shown;
  for (const Value& value : operands_of(model, name)) shown += text(value.dtype, " ");
  return shown;
}

TEST(Quantizer, Int8HasTheFormOfTheFastKernels) {
  const auto model = quantized_with(branching_model(), {});
  EXPECT_EQ(dtypes_of(*model, "stem"), "int8 int8 int32 int8 ");
  EXPECT_EQ(dtypes_of(*model, "sum"), "int8 int8 int8 ");
  EXPECT_EQ(dtypes_of(*model, "head"), "int8 int8 int32 float32 ");
  const auto stem = operands_of(*model, "stem");
  EXPECT_EQ(stem[1].quant.zero_points(), QuantParams::ZeroPoints(8));
  EXPECT_EQ(stem[2].quant.scale(5), stem[0].quant.scale() * stem[1].quant.scale(5));
  EXPECT_EQ(operands_of(*model, "head")[1].quant.axis(), 1);
  for (const Value& value : operands_of(*model, "pairs")) EXPECT_TRUE(value.is_byte_codes());

  const Graph& graph = model->graph();
  EXPECT_EQ(graph.inputs[0].dims[0], dynamic_size);
  EXPECT_EQ(graph[graph.inputs[0].value].dtype, DType::float32);
  EXPECT_EQ(graph.metadata.at("labels"), "a\nb");
}

TEST(Quantizer, EachSchemeStaysNearTheFloatModel) {
  struct Case {
    Scheme scheme;
    const char* head;
    float least_decibels;  // six for each bit, less what five layers lose
  };
  const Model model = branching_model();
  for (const Case& one : {Case{Scheme::int8, "int8 int8 int32 float32 ", 30},
                          {Scheme::int16x8, "int16 int8 int64 float32 ", 40},
                          {Scheme::dynamic, "float32 int8 float32 float32 ", 35},
                          {Scheme::int4, "float32 int4 float32 float32 ", 18}}) {
    const QuantizeOptions options{one.scheme};
    const auto result = options.needs_ranges() ? quantized_with(model, options)
                                               : quantize_model(model, std::nullopt, options).model;
    EXPECT_EQ(dtypes_of(*result, "head"), one.head);
    EXPECT_GT(compared(model, *result).outputs[0].decibels(), one.least_decibels) << one.head;
  }
}

TEST(Quantizer, FinishesAModelThatIsPartlyDynamic) {
  const Model model = branching_model();
  const auto partly =
      quantize_model(model, std::nullopt, {.scheme = Scheme::dynamic, .keep_float = {"head"}})
          .model;
  const auto result = quantized_with(*partly, {});
  EXPECT_EQ(dtypes_of(*result, "stem"), "int8 int8 float32 int8 ");
  EXPECT_GT(compared(model, *result).outputs[0].decibels(), 30);
}

TEST(Quantizer, GivesTheSameFileOnEveryBackend) {
  const ScratchFolder folder;
  for (const char* backend : {"reference", "auto"}) {
    const QuantizeOptions options{.ranges = QuantizeOptions::Ranges::least_error,
                                  .settings = {backend}};
    save_model(folder.path(backend), quantized_with(branching_model(), options)->graph());
  }
  EXPECT_EQ(folder.read("reference"), folder.read("auto"));
}

TEST(Quantizer, KeepsNamedLayersInFloatAndQuantizesEndsWhenAsked) {
  const Model model = branching_model();
  const auto result = quantized_with(
      model, {.quantize_inputs = true, .quantize_outputs = true, .keep_float = {"s*d*"}});
  EXPECT_EQ(operands_of(*result, "side")[1].dtype, DType::float32);
  EXPECT_EQ(operands_of(*result, "stem")[1].dtype, DType::int8);
  const Graph& graph = result->graph();
  EXPECT_TRUE(graph[graph.inputs[0].value].is_byte_codes());
  EXPECT_TRUE(graph[graph.outputs[0].value].is_byte_codes());
  EXPECT_GT(compared(model, *result).outputs[0].decibels(), 30);
}

TEST(Quantizer, BiasCorrectionRemovesTheMeanError) {
  // All but the first weight round to zero.
  std::vector<float> column(64, 0.003F);
  column[0] = 1;
  FloatNetwork net;
  const ValueId x = net.graph.add_input("x", DType::float32, {1, 64});
  const Model model = net.giving(
      net.add("fc", MatMul{}, {x, net.graph.add_constant(Tensor::of_floats({64, 1}, column))}));
  const Tensor ones = Tensor::of_floats({1, 64}, std::vector(64, 1.0F));
  const auto result = [&](bool correct_bias) {
    const auto quantized = quantize_model(model, samples_in({ones}, model.graph()),
                                          {.scheme = Scheme::int8, .correct_bias = correct_bias})
                               .model;
    return run_graph(quantized->graph(), {ones})[0].codes().to_floats()[0];
  };
  EXPECT_NEAR(result(false), 1, 1e-4);
  EXPECT_NEAR(result(true), 1 + 63 * 0.003, 1e-4);
}

TEST(Quantizer, LogitsUnderAMaskStayFloat) {
  for (const float hidden : {-1e4F, -infinity}) {
    FloatNetwork net;
    const ValueId x = net.graph.add_input("x", DType::float32, {1, 4, 4});
    const ValueId logits = net.add("logits", MatMul{false, true}, {x, x});
    const ValueId mask = net.graph.add_constant(Tensor::of_floats({4}, {0, 0, 0, hidden}));
    const ValueId shares =
        net.add("shares", Softmax{}, {net.add("masked", Binary{}, {logits, mask})});
    const Model model = net.giving(net.add("mixed", MatMul{}, {shares, x}));
    const Samples samples = random_samples(model, {32, 4, 4});
    const auto result = quantize_model(model, samples, {}).model;
    EXPECT_EQ(dtypes_of(*result, "shares"), "float32 int8 ");
    EXPECT_GT(compare_models(model, *result, samples, {}).outputs[0].decibels(), 30);
  }
}

TEST(Quantizer, RefusesBadSamplesAndOptions) {
  const Model model = branching_model();
  const auto refuses = [&](const Tensor& array, std::string_view words) {
    return fails_with([&] { quantize_model(model, samples_in({array}, model.graph()), {}); },
                      words);
  };
  EXPECT_TRUE(refuses(Tensor(DType::float32, {0, 6, 6, 3}), "holds no samples"));
  EXPECT_TRUE(refuses(Tensor(DType::float32, {4, 3, 6, 6}), "expects samples of [any, 6, 6, 3]"));
  EXPECT_TRUE(
      refuses(Tensor(DType::uint8, {4, 6, 6, 3}), "it is uint8; input 'x' expects float32"));
  const Tensor spoilt(DType::float32, {4, 6, 6, 3});
  spoilt.data<float>()[2 * 108 + 5] = not_a_number();
  EXPECT_TRUE(refuses(spoilt, "sample 2: element 5 of input 0 is NaN"));
  EXPECT_TRUE(fails_with([&] { quantize_model(model, std::nullopt, {}); }, "need calibration"));
  EXPECT_TRUE(fails_with([&] { quantized_with(model, {.keep_float = {"haed"}}); },
                         "the nearest is 'head'"));
  EXPECT_TRUE(
      fails_with([&] { quantized_with(*quantized_with(model, {}), {}); }, "quantized already"));
}

TEST(Histogram, ClipsRareOutliersOnlyWhereThatPays) {
  std::vector<float> values = Random(3).tensor(DType::float32, {100'000}, 1).to_floats();
  values[0] = 40;
  Histogram histogram({-1, 40});
  histogram.add(values);
  EXPECT_EQ(histogram.percentile_range(100), (RealRange{-1, 40}));
  EXPECT_NEAR(histogram.percentile_range(90).lowest, -0.8, 0.02);
  EXPECT_NEAR(histogram.percentile_range(90).highest, 0.8, 0.02);

  for (float& value : values) value = magnitude(value);
  Histogram sizes({0, 40});
  sizes.add(values);
  // The least of (40 - h)^2 + 100000 * (h / steps)^2 / 12, to two bins.
  EXPECT_NEAR(sizes.least_error_range(255).highest, 35.456, 0.02);
  EXPECT_NEAR(sizes.least_error_range(65535).highest, 40, 0.02);
}

TEST(Comparison, FindsTheLayerThatClips) {
  const Model model = branching_model();
  const Comparison same = compared(model, model);
  ASSERT_GE(same.layers.size(), 6U);
  for (const auto& layer : same.layers) EXPECT_TRUE(layer.noise == 0 && !layer.loses_most);

  Graph graph = quantized_with(model, {})->graph();
  for (Value& value : graph.values) {
    if (value.name == "side") value.quant = QuantParams::per_tensor(value.quant.scale() / 8);
  }
  const auto [layers, outputs, answers, blame] = compared(model, Model(graph));
  const auto worst = std::max_element(
      layers.begin(), layers.end(), [](auto& a, auto& b) { return a.added_noise < b.added_noise; });
  EXPECT_EQ(worst->name, "side");
  // Either of these in float spares that tensor its codes.
  ASSERT_EQ(blame.layers.size(), 1U);
  EXPECT_TRUE(blame.layers[0] == "side" || blame.layers[0] == "sum");
  for (const auto& layer : layers) EXPECT_EQ(layer.loses_most, layer.name == blame.layers[0]);
  EXPECT_GT(worst->clipped_share(), 0.1);
  EXPECT_EQ(layers[0].name, "stem");
  EXPECT_EQ(layers[0].clipped, 0);
  EXPECT_EQ(layers[0].values, 8 * 6 * 6 * 8);
}

// Four heads in two groups.
Model attending_model(const Attention& layer) {
  FloatNetwork net;
  const ValueId x = net.graph.add_input("x", DType::float32, {dynamic_size, 6, 6, 3});
  const auto heads = [&](const std::string& name, std::int64_t count) {
    const ValueId projected = net.add(name, MatMul{}, {x, net.weights({3, 4 * count})});
    return net.add(name + " heads", Reshape{Reshape::Mode::sizes, {-1, count, 36, 4}}, {projected});
  };
  const ValueIds operands = {heads("q", 4), heads("k", 2), heads("v", 2), net.weights({36})};
  return net.giving(net.add("attend", layer, operands));
}

TEST(Quantizer, GivesCodesToAttentionThatComputesAllItsScores) {
  for (const bool causal : {false, true}) {
    const Model model = attending_model({4, true, 3, causal});
    const auto quantized = quantized_with(model, {.scheme = Scheme::int8});
    const Graph& graph = quantized->graph();
    const auto multiplies_codes = [&](const Node& node) {
      return node.name == "attend" && node.layer.as<MatMul>() != nullptr &&
             graph[node.inputs[0]].is_byte_codes() && graph[node.inputs[1]].is_byte_codes();
    };
    EXPECT_EQ(std::count_if(graph.nodes.begin(), graph.nodes.end(), multiplies_codes),
              causal ? 0 : 2);
    EXPECT_GT(compared(model, *quantized).outputs[0].decibels(), 20);
  }
}

}  // namespace
}  // namespace kvant::core::testing
