#include "layers/nn/gemm.h"
#include "test/serialization/onnx/onnx_writer.h"

namespace kvant::core::testing {
namespace {

std::shared_ptr<const Model> loaded(const OnnxWriter& model, int opset = 17) {
  return std::make_shared<Model>(model.imported(opset));
}

std::string layers_in(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) names += text(names.empty() ? "" : " ", node.layer.name());
  return names;
}

std::string dequantized(OnnxWriter& model, const std::string& codes, const QuantizedTensor& like) {
  return model.node("DequantizeLinear",
                    {codes, model.scalar(like.params().scale()),
                     model.code(like.codes().dtype(), like.params().zero_point())});
}

Doubles float64_product(const Doubles& a, const Doubles& b, std::size_t depth) {
  const std::size_t columns = b.size() / depth;
  Doubles sums(a.size() / depth * columns);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (std::size_t k = 0; k < depth; ++k) {
      sums[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
    }
  }
  return sums;
}

TEST(OnnxModels, MultiplyTwoComputedTensorsInIntegers) {
  Random random(1);
  const QuantizedTensor a = random_reals(random, DType::uint8, {3, 20});
  const QuantizedTensor b = random_reals(random, DType::int8, {20, 5});
  OnnxWriter model;
  const std::string product =
      model.node("MatMul", {dequantized(model, model.input("a", DType::uint8, {3, 20}), a),
                            dequantized(model, model.input("b", DType::int8, {20, 5}), b)});
  model.output(
      model.node("QuantizeLinear", {product, model.scalar(0.25F), model.code(DType::int8, 3)}));
  Runner runner(loaded(model));
  EXPECT_EQ(layers_in(runner.model().graph()), "matmul");
  EXPECT_EQ(runner.input_type(1).quant, b.params());
  for (int run = 0; run < 2; ++run) {
    const QuantizedTensor right(random.tensor(DType::int8, {20, 5}), b.params());
    EXPECT_TRUE(close_to(runner.run_on({a.codes(), right.codes()})[0],
                         float64_product(doubles(a), doubles(right), 20), 1e-4));
  }
}

TEST(OnnxModels, GiveQdqAndQOperatorConvolutionsTheSameBytes) {
  Random random(2);
  const QuantizedTensor x = random_reals(random, DType::uint8, {2, 3, 5, 5});
  OnnxWriter model;
  const std::string codes = model.input("x", DType::uint8, {-1, 3, 5, 5});
  const std::string weights = model.constant(random.tensor(DType::int8, {2, 3, 3, 3}));
  const std::string scales = model.constant(floats({2}, {0.01F, 0.02F}));
  const std::string bias = model.constant(int32s({2}, {900, -5000}));
  const std::string bias_scales = model.node("Mul", {scales, model.scalar(x.params().scale())});
  const std::string sums =
      model.node("Conv", {dequantized(model, codes, x),
                          model.node("DequantizeLinear", {weights, scales}, {{"axis", 0}}),
                          model.node("DequantizeLinear", {bias, bias_scales}, {{"axis", 0}})});
  const std::string step = model.scalar(0.1F);
  const std::string zero = model.code(DType::uint8, 120);
  model.output(model.node("QuantizeLinear", {sums, step, zero}));
  model.output(model.node("QLinearConv", {codes, model.scalar(x.params().scale()),
                                          model.code(DType::uint8, x.params().zero_point()),
                                          weights, scales, "", step, zero, bias}));
  // Before any shape is known, so that the weights are packed once.
  const Graph graph = loaded(model)->graph();
  EXPECT_EQ(layers_in(graph), "transpose convolution convolution transpose transpose");
  for (const Node* node : {&graph.nodes[1], &graph.nodes[2]}) {
    EXPECT_EQ(graph[node->inputs[1]].constant->data(),
              graph[graph.nodes[1].inputs[1]].constant->data());
    EXPECT_EQ(graph[node->inputs[2]].dtype, DType::int32);
  }
  const auto outputs = run_graph(graph, {x.codes()});
  EXPECT_TRUE(identical(outputs[0], outputs[1]));
}

TEST(OnnxModels, FuseDynamicQuantizationThatProductsShare) {
  Random random(3);
  OnnxWriter model;
  model.node("DynamicQuantizeLinear", {model.input("x", DType::float32, {-1, 30})}, {},
             {"codes", "scale", "zero"});
  std::vector<QuantizedTensor> weights;
  for (const DType dtype : {DType::int8, DType::uint8}) {
    const QuantizedTensor& w = weights.emplace_back(random_reals(random, dtype, {30, 4}));
    const std::string sums = model.node(
        "MatMulInteger",
        {"codes", model.constant(w.codes()), "zero", model.code(dtype, w.params().zero_point())});
    const std::string scale = model.node("Mul", {"scale", model.scalar(w.params().scale())});
    model.output(model.node("Mul", {model.node("Cast", {sums}, {{"to", 1}}), scale}));
  }
  EXPECT_EQ(layers_in(loaded(model)->graph()), "matmul matmul");
  model.output(model.node("DequantizeLinear", {"codes", "scale", "zero"}));
  const auto outputs = run_graph(model.imported(), {random.tensor(DType::float32, {3, 30})});
  for (std::size_t i = 0; i < weights.size(); ++i) {
    EXPECT_TRUE(
        close_to(outputs[i], float64_product(doubles(outputs[2]), doubles(weights[i]), 30), 1e-4));
  }
}

TEST(OnnxModels, FuseDynamicQuantizationPastABiasThatIsRoundedWhileRunning) {
  Random random(3);
  const QuantizedTensor w = random_reals(random, DType::uint8, {4, 30, 1, 1});
  const Tensor bias = random.tensor(DType::float32, {1, 4, 1, 1});
  OnnxWriter model;
  model.node("DynamicQuantizeLinear", {model.input("x", DType::float32, {1, 30, -1, 2})}, {},
             {"codes", "scale", "zero"});
  const std::string scale = model.node("Mul", {"scale", model.scalar(w.params().scale())});
  const std::string steps = model.node("Floor", {model.node("Div", {model.constant(bias), scale})});
  const std::string sums = model.node(
      "Add", {model.node("ConvInteger", {"codes", model.constant(w.codes()), "zero",
                                         model.code(DType::uint8, w.params().zero_point())}),
              model.node("Cast", {steps}, {{"to", 6}})});
  model.output(model.node("Mul", {model.node("Cast", {sums}, {{"to", 1}}), scale}));
  const auto fused = loaded(model);
  EXPECT_TRUE(std::ranges::any_of(fused->graph().nodes, [](const Node& node) {
    const GemmOptions* options = node.layer.gemm_options();
    return options != nullptr && options->dynamic == GemmOptions::Dynamic::per_tensor;
  }));
  model.output(sums);  // which then stay integers
  const Tensor x = random.tensor(DType::float32, {1, 30, 3, 2});
  EXPECT_TRUE(
      close_to(Runner(fused).run_on({x})[0], doubles(run_graph(model.imported(), {x})[0]), 1e-4));
}

TEST(OnnxModels, PadWithValuesThatFloat32CannotHold) {
  OnnxWriter model;
  model.output(model.node("Pad", {model.input("x", DType::int64, {-1}), model.list({1, 2}),
                                  model.code(DType::int64, INT32_MAX)}));
  EXPECT_EQ(run_graph(model.imported(), {Tensor::of_ints(DType::int64, {2}, {0, 7})})[0]
                .codes()
                .to_ints(),
            (Ints{INT32_MAX, 0, 7, INT32_MAX, INT32_MAX}));
}

TEST(OnnxModels, KeepIntegerSumsExact) {
  OnnxWriter model;
  const Tensor right = Tensor::of_ints(DType::uint8, {1001, 1}, Ints(1001, 255));
  model.output(
      model.node("MatMulInteger", {model.input("a", DType::uint8, {1, 1001}), model.constant(right),
                                   model.code(DType::uint8, 2), model.code(DType::uint8, 4)}));
  EXPECT_EQ(run_graph(model.imported(), {right.reshaped({1, 1001})}, {})[0].codes().to_ints(),
            Ints{std::int64_t{1001} * 253 * 251});
}

TEST(OnnxModels, KeepSumsExactWhenBothZeroPointsAreComputed) {
  Random random(8);
  for (const std::int64_t depth : {256, 700}) {
    OnnxWriter model;
    const std::string sums = model.node(
        "MatMulInteger",
        {model.input("a", DType::uint8, {2, 3, -1}),
         model.node("Transpose", {model.input("b", DType::uint8, {2, 5, -1})},
                    {{"perm", Ints{0, 2, 1}}}),
         model.input("a zero", DType::uint8, {}), model.input("b zero", DType::uint8, {})});
    model.output(model.node("Cast", {sums}, {{"to", 1}}));
    const auto high_codes = [&](const Shape& shape) {
      Ints codes = random.tensor(DType::uint8, shape).to_ints();
      for (std::int64_t& code : codes) code |= 0xe0;
      return Tensor::of_ints(DType::uint8, shape, codes);
    };
    const std::vector<Tensor> inputs = {high_codes({2, 3, depth}), high_codes({2, 5, depth}),
                                        Tensor::of_ints(DType::uint8, {}, {1}),
                                        Tensor::of_ints(DType::uint8, {}, {2})};
    Runner runner(loaded(model));
    const std::vector<float> result = runner.run_on(inputs)[0].codes().to_floats();
    const Graph& graph = runner.program().graph();
    for (const Node& node : graph.nodes) {
      EXPECT_TRUE(node.layer.name() != "matmul" || is_float(graph[node.inputs[0]].dtype));
    }
    const Ints a = inputs[0].to_ints();
    const Ints b = inputs[1].to_ints();
    for (std::int64_t i = 0; i < 30; ++i) {
      std::int64_t sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) {
        sum += (a[i / 5 * depth + k] - 1) * (b[(i / 15 * 5 + i % 5) * depth + k] - 2);
      }
      EXPECT_EQ(result[i], static_cast<float>(sum));
    }
  }
}

TEST(OnnxModels, LookUpRowsOfPackedNibbles) {
  OnnxWriter model;
  const Tensor blocks = Tensor::of_ints(DType::uint8, {2, 2, 1}, {0x10, 0x32, 0x98, 0xfa});
  const std::string table = model.node("Reshape", {model.constant(blocks), model.list({2, -1})});
  model.output(model.node(
      "com.microsoft.GatherBlockQuantized",
      {table, model.input("i", DType::int32, {2}), model.constant(floats({2, 2}, {1, 2, 3, 4}))},
      {{"block_size", 2}}));
  EXPECT_TRUE(identical(run_graph(model.imported(), {int32_list({1, 0})})[0],
                        floats({2, 4}, {0, 3, 8, 28, -8, -7, -12, -10})));
}

TEST(OnnxModels, EmbedAndNormalizeFromCodes) {
  OnnxWriter model;
  const auto bytes = [&](const Shape& shape, const Ints& codes) {
    return model.constant(Tensor::of_ints(DType::uint8, shape, codes));
  };
  // The sums are [0, 2] + [3, 0] and [4, 0] + [0, 6], which normalize to [1, -1] and [-1, 1].
  model.output(
      model.node("com.microsoft.QEmbedLayerNormalization",
                 {model.input("tokens", DType::int32, {1, 2}), "", bytes({2, 2}, {3, 1, 1, 2}),
                  bytes({2, 2}, {3, 2, 2, 4}), "", bytes({2}, {5, 7}), bytes({2}, {5, 6}), "",
                  model.scalar(2), model.scalar(3), "", model.scalar(0.5F), model.scalar(10),
                  bytes({}, {1}), bytes({}, {2}), "", bytes({}, {3}), bytes({}, {4})}));
  EXPECT_TRUE(
      close_to(run_graph(model.imported(), {int32s({1, 2}, {1, 0})})[0], {11, 18, 9, 22}, 1e-5));
}

TEST(OnnxModels, KeepFourBitWeightsFourBit) {
  Random random(4);
  const Tensor packed = random.tensor(DType::uint8, {3, 2, 8});  // 20 of each row's 32 are used
  const Tensor scales = random.tensor(DType::float32, {6});
  OnnxWriter model;
  model.output(model.node(
      "com.microsoft.MatMulNBits",
      {model.input("x", DType::float32, {2, 20}), model.constant(packed), model.constant(scales)},
      {{"K", 20}, {"N", 3}, {"bits", 4}, {"block_size", 16}}));
  const Graph graph = loaded(model)->graph();
  EXPECT_EQ(graph[graph.nodes[0].inputs[1]].dtype, DType::uint4);
  const Ints nibbles = Tensor(DType::uint4, {3, 32}, packed.bytes()).to_ints();
  Doubles weights;
  for (int i = 0; i < 60; ++i) {
    const int place = i % 3 * 32 + i / 3;
    weights.push_back(static_cast<double>(nibbles[place] - 8) * scales.to_floats()[place / 16]);
  }
  const Tensor x = random.tensor(DType::float32, {2, 20});
  EXPECT_TRUE(close_to(run_graph(graph, {x})[0], float64_product(doubles(x), weights, 20), 1e-3));
}

TEST(OnnxModels, ComputeHalvesAsFloats) {
  OnnxWriter model;
  const auto halves = [](const Ints& bits) {
    return Tensor(DType::float16, {1}, Tensor::of_ints(DType::uint16, {1}, bits).bytes());
  };
  const std::string x = model.input("x", DType::float16, {1});
  model.output(model.node("Mul", {x, model.constant(halves({0x4000}))}), DType::float16);
  EXPECT_TRUE(identical(run_graph(model.imported(), {halves({0x4200})})[0], halves({0x4600})));
}

TEST(OnnxModels, FailInABranchOnlyIfItIsTaken) {
  OnnxWriter good("good");
  good.output(good.node("Neg", {"x"}));
  OnnxWriter bad("bad");
  bad.output(bad.node("Reshape", {"x", bad.list({7})}));
  OnnxWriter model;
  model.input("x", DType::float32, {2});
  model.output(model.node("If", {model.input("c", DType::boolean, {})},
                          {{"then_branch", good.branch()}, {"else_branch", bad.branch()}}));
  Runner runner(loaded(model));
  const Tensor x = floats({2}, {1, -2});
  EXPECT_TRUE(identical(runner.run_on({x, bools({}, {1})})[0], floats({2}, {-1, 2})));
  EXPECT_TRUE(fails_with([&] { runner.run_on({x, bools({}, {0})}); }, "cannot become [7]"));
}

TEST(OnnxModels, CheckAnIndexWhileRunning) {
  OnnxWriter model;
  model.output(model.node(
      "Gather", {model.constant(floats({2}, {5, 6})), model.input("i", DType::int32, {1})}));
  EXPECT_TRUE(fails_with([&] { run_graph(model.imported(), {int32_list({2})}); }, "the index 2"));
}

TEST(OnnxModels, ContractWithEinsum) {
  Random random(5);
  const Tensor a = random.tensor(DType::float32, {4, 2, 3});
  const Tensor b = random.tensor(DType::float32, {5, 3, 2});
  OnnxWriter model;
  model.output(model.node("Einsum",
                          {model.input("a", DType::float32, {-1, 2, 3}), model.constant(b)},
                          {{"equation", "nhw, cwh -> nc"}}));
  EXPECT_TRUE(close_to(run_graph(model.imported(), {a})[0],
                       float64_product(doubles(a), doubles(b.transposed({2, 1, 0})), 6), 1e-5));
}

TEST(OnnxModels, AttendOnlyToKeysThatTheMaskShows) {
  // Queries and keys are zero, so each token gets the mean of the values that it may see.
  OnnxWriter model;
  model.output(model.node(
      "com.microsoft.Attention",
      {model.input("x", DType::float32, {2, 3, 1}), model.constant(floats({1, 3}, {0, 0, 2})),
       model.constant(floats({3}, {0, 0, 1})), model.constant(int32_list({3, 2}))},
      {{"num_heads", 1}}));
  EXPECT_TRUE(close_to(run_graph(model.imported(), {floats({2, 3, 1}, {1, 2, 6, 1, 2, 6})})[0],
                       {7, 7, 7, 4, 4, 4}, 1e-5));
}

// Picks the scores above 0.5, and of those the best of each pile of boxes.
std::string best_scores(OnnxWriter& model) {
  const std::string all = model.input("scores", DType::float32, {-1});
  const std::string high =
      model.node("NonZero", {model.node("Greater", {all, model.scalar(0.5F)})});
  const std::string places = model.node("Transpose", {high});
  const std::string scores = model.node("GatherND", {all, places});
  const Tensor piles = floats({4, 4}, {0, 0, 1, 1, 0, 0, 1, 1, 5, 5, 6, 6, 8, 8, 9, 9});
  const std::string boxes = model.node("GatherND", {model.constant(piles), places});
  const std::string picks =
      model.node("NonMaxSuppression", {model.node("Unsqueeze", {boxes, model.list({0})}),
                                       model.node("Unsqueeze", {scores, model.list({0, 1})}),
                                       model.list({10}), model.scalar(0.5F)});
  return model.node("Gather", {scores, model.node("Gather", {picks, model.code(DType::int64, 2)},
                                                  {{"axis", 1}})});
}

TEST(OnnxModels, ReportSizesThatDependOnTheData) {
  OnnxWriter model;
  const std::string best = best_scores(model);
  const std::string count = model.node("Shape", {best});
  const std::string pads = model.node(
      "Concat", {model.list({0}), model.node("Sub", {model.list({5}), count})}, {{"axis", 0}});
  model.output(best);
  model.output(count);
  model.output(model.node("Pad", {best, pads}));
  Runner runner(loaded(model));
  const auto some = runner.run_on({floats({4}, {0.6F, 0.7F, 0.1F, 0.9F})});
  EXPECT_TRUE(identical(some[0], floats({2}, {0.9F, 0.7F})));
  EXPECT_EQ(some[1].codes().to_ints(), Ints{2});
  EXPECT_TRUE(identical(some[2], floats({5}, {0.9F, 0.7F, 0, 0, 0})));
  EXPECT_EQ(runner.run_on({floats({4}, {0, 0, 0, 0})})[0].codes().shape(), Shape{0});
}

TEST(OnnxModels, ReadOnlyWhatTheDataFilled) {
  OnnxWriter model;
  model.output(model.node("ReduceMean", {best_scores(model)}));
  EXPECT_EQ(doubles(run_graph(model.imported(), {floats({4}, {0.625F, 0.75F, 0, 1})})[0]),
            Doubles{0.875});
}

}  // namespace
}  // namespace kvant::core::testing
