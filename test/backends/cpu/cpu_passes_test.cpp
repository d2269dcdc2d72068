#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "test/backends/cases.h"

// That the CPU backend takes the fast way. The common suite shows that the bytes are right.
namespace kvant::core::testing {
namespace {

using Names = std::vector<std::string>;

Runner portable_runner(const std::shared_ptr<const Model>& model,
                       cpu::Caches caches = {32 << 10, 1 << 20}) {
  auto backend =
      std::make_unique<CpuBackend>(BackendOptions{"portable", 1, false, model->packed_weights()});
  backend->context().caches = caches;
  Backends backends;
  backends.push_back(std::move(backend));
  backends.push_back(std::make_unique<ReferenceBackend>());
  return {model, std::move(backends)};
}

Names kernels_of(Runner&& runner) {
  Names names;
  for (std::size_t node = 0; node < runner.program().graph().nodes.size(); ++node) {
    const std::string& name = runner.program().kernel_name(node);
    if (!name.empty()) names.push_back(name.substr(0, name.rfind(" portable")));
  }
  return names;
}

// Builds int8 networks on one image input.
struct Network : Case {
  explicit Network(Ints dims)
      : Case(1), x(graph.add_input("x", DType::int8, std::move(dims), codes().quant)) {}

  Encoding codes() { return {DType::int8, random.activation(DType::int8)}; }
  ValueId convolve(ValueId from, const Shape& weights) {
    return add(Convolution{{.padding = Window::Padding::same}, 0},
               {from, constant({DType::int8, QuantParams::per_tensor(0.002F)}, weights)}, codes());
  }
  std::shared_ptr<const Model> model(ValueId output) {
    finish(output);
    return std::make_shared<const Model>(graph);
  }

  ValueId x;
};

std::shared_ptr<const Model> inverted_residual(Ints dims) {
  Network net(std::move(dims));
  const ValueId wide = net.add(Unary{{UnaryOp::leaky_relu, 0.1F}},
                               {net.convolve(net.x, {48, 1, 1, 8})}, net.codes());
  const ValueId narrow = net.convolve(net.convolve(wide, {48, 3, 3, 1}), {8, 1, 1, 48});
  return net.model(net.add(Binary{}, {net.x, narrow}, net.codes()));
}

TEST(CpuPasses, FuseTablesAndSumsIntoConvolutions) {
  EXPECT_EQ(kernels_of(portable_runner(inverted_residual({1, 16, 16, 8}))),
            (Names{"int8 gemm+table", "int8 depthwise", "int8 gemm+arithmetic"}));
}

TEST(CpuPasses, KeepAValueThatSomethingElseReads) {
  Network net({1, 4, 4, 8});
  const ValueId sums = net.convolve(net.x, {8, 1, 1, 8});
  net.finish(sums);
  EXPECT_EQ(
      kernels_of(portable_runner(net.model(net.add(Unary{{UnaryOp::tanh}}, {sums}, net.codes())))),
      (Names{"int8 gemm", "table"}));
}

TEST(CpuPasses, RunWideBlocksBandByBandInLessMemory) {
  const auto model = inverted_residual({1, 64, 64, 8});
  const cpu::Caches small{32 << 10, 128 << 10};
  EXPECT_EQ(kernels_of(portable_runner(model, small)), Names{"int8 gemm, depthwise, gemm"});
  EXPECT_LT(portable_runner(model, small).program().arena_bytes(),
            portable_runner(model).program().arena_bytes() / 2);
}

TEST(CpuPasses, RunAPicturesFirstLayersInRowTiles) {
  for (const auto& [channels, kernels] : {std::pair{3, 1U}, std::pair{8, 3U}}) {
    Network net({1, 64, 64, channels});
    const ValueId wide = net.convolve(net.x, {48, 3, 3, channels});
    const auto model = net.model(net.convolve(net.convolve(wide, {48, 3, 3, 1}), {8, 1, 1, 48}));
    EXPECT_EQ(kernels_of(portable_runner(model, {32 << 10, 128 << 10})).size(), kernels);
  }
}

TEST(CpuPasses, ComposeABranchingChainIntoOneTable) {
  Network net({100});
  const ValueId real = net.add(Convert{}, {net.x}, {});
  const ValueId gate = net.add(Unary{{UnaryOp::softsign}}, {real}, {});
  const ValueId shifted = net.add(Binary{}, {gate, net.constant({}, {})}, {});
  const auto model = net.model(net.add(Binary{BinaryOp::multiply}, {real, shifted}, net.codes()));
  EXPECT_EQ(kernels_of(portable_runner(model)), Names{"table"});
}

TEST(CpuPasses, ChangeSignsOnlyInside) {
  Runner runner = portable_runner(inverted_residual({1, 8, 8, 8}));
  const Graph& graph = runner.program().graph();
  EXPECT_EQ(runner.input_type(0).dtype, DType::int8);
  EXPECT_EQ(graph[graph.nodes[0].outputs[0]].dtype, DType::uint8);
  EXPECT_EQ(runner.output_type(0).dtype, DType::int8);
}

TEST(CpuBackend, PacksWeightsOnceForAllRunnersAndSizes) {
  const auto model = inverted_residual({1, dynamic_size, dynamic_size, 8});
  Runner first = portable_runner(model);
  first.resize({{1, 8, 8, 8}});
  EXPECT_EQ(model->packed_weights()->size(), 3U);
  Runner second = portable_runner(model);
  second.resize({{1, 20, 12, 8}});
  first.resize({{1, 6, 16, 8}});
  EXPECT_EQ(model->packed_weights()->size(), 3U);
}

TEST(CpuBackend, TakesDeepSumsOnlyIfTheyFitInt32) {
  constexpr std::int64_t depth = 40'000;
  for (const std::int64_t weight : {30, 255}) {
    Network net({1, 1, 1, depth});
    const QuantParams params = net.graph[net.x].quant = QuantParams::per_tensor(1, -128);
    const ValueId weights = net.graph.add_constant(
        {Tensor::of_ints(DType::int8, {1, 1, 1, depth}, Ints(depth, weight - 128)), params});
    const auto model = net.model(net.add(Convolution{}, {net.x, weights}, {}));
    const Tensor x = Tensor::of_ints(DType::int8, {1, 1, 1, depth}, Ints(depth, 127));
    EXPECT_EQ(portable_runner(model).run_on({x})[0].codes().to_floats()[0],
              static_cast<float>(255 * weight * depth));
    EXPECT_EQ(kernels_of(portable_runner(model)), Names{weight == 30 ? "int8 gemm" : "reference"});
  }
}

TEST(CpuBackend, RunsWindowsWithHugeStepsAndPads) {
  constexpr std::int64_t huge = 1 << 30;
  const std::vector<std::pair<Window, Shape>> cases = {
      {{.dilations = {huge, 1}}, {2, 1, 3, 1}},
      {{.strides = {huge, 1}, .pads_before = {huge, 0}}, {2, 1, 1, 2}},
      {{.dilations = {7000, 7000}, .pads_before = {7000, 7000}, .pads_after = {7000, 7000}},
       {2, 3, 3, 2}}};
  for (const auto& [window, weights] : cases) {
    Case c(1);
    const Encoding codes{DType::uint8, QuantParams::per_tensor(0.01F, 100)};
    c.finish(c.add(Convolution{window, 0},
                   {c.input(codes, {1, 3, weights[2], 2}), c.constant(codes, weights)}, codes));
    Runner runner = portable_runner(std::make_shared<const Model>(c.graph));
    EXPECT_LT(runner.program().arena_bytes(), 1 << 20);
    EXPECT_TRUE(identical(runner.run_on(c.inputs)[0], run_graph(c.graph, c.inputs)[0]));
  }
}

TEST(CpuBackend, KeepsInfinityOutOfTheGapsOfATransposedConvolution) {
  Case c(1);
  c.finish(c.add(TransposedConvolution{{.strides = {2, 2}}},
                 {c.input({}, {1, 2, 2, 1}), c.constant({}, {1, 1, 1, 1})}, {}));
  *c.inputs[0].data<float>() = infinity;
  EXPECT_TRUE(identical(portable_runner(std::make_shared<const Model>(c.graph)).run_on(c.inputs)[0],
                        run_graph(c.graph, c.inputs)[0]));
}

TEST(CpuBackend, NamesTheInstructionSetsThatThereAre) {
  EXPECT_TRUE(fails_with([] { CpuBackend({"sse9"}); },
                         "unknown instruction set 'sse9'; expected one of portable, avx2"));
#ifdef __x86_64__
  EXPECT_TRUE(fails_with([] { CpuBackend({"neon"}); },
                         "lacks the instruction set 'neon'; it has portable"));
#endif
}

TEST(CpuPasses, FuseFunctionsAndResidualsOnFloats) {
  Case c(1);
  const ValueId x = c.input({}, {20, 16});
  const ValueId y = c.add(MatMul{}, {x, c.constant({}, {16, 16})}, {});
  c.finish(c.add(Binary{}, {x, c.add(Unary{{UnaryOp::gelu}}, {y}, {})}, {}));
  EXPECT_EQ(kernels_of(portable_runner(std::make_shared<const Model>(c.graph))),
            Names{"float gemm+function+arithmetic"});
}

TEST(CpuPasses, QuantizeOnceForQueriesKeysAndValues) {
  Case c(1);
  const ValueId x = c.input({}, {20, 16});
  for (const char* name : {"q", "k", "v"}) {
    const ValueId weights = c.constant({DType::int8, QuantParams::per_tensor(0.01F)}, {16, 16});
    c.graph.add_output(name, c.add(MatMul{.options = {.dynamic = GemmOptions::Dynamic::per_row}},
                                   {x, weights}, {}));
  }
  EXPECT_EQ(
      kernels_of(portable_runner(std::make_shared<const Model>(c.graph))),
      (Names{"dynamic quantize", "dynamic int8 gemm", "dynamic int8 gemm", "dynamic int8 gemm"}));
}

std::shared_ptr<const Model> attention_over(std::int64_t tokens) {
  Network net({1, 4, tokens, 8});
  const ValueId scores = net.add(MatMul{false, true}, {net.x, net.x}, net.codes());
  const ValueId masked = net.add(Binary{}, {scores, net.input(net.codes(), {tokens})}, net.codes());
  return net.model(
      net.add(MatMul{}, {net.add(Softmax{}, {masked}, net.codes()), net.x}, net.codes()));
}

TEST(CpuPasses, RunAttentionInMemoryThatIsLinearInItsLength) {
  EXPECT_EQ(std::ranges::count(kernels_of(portable_runner(attention_over(3000))),
                               "int8 matmul, softmax, matmul"),
            1);
  const auto arena = [](std::int64_t tokens) {
    return portable_runner(attention_over(tokens)).program().arena_bytes();
  };
  EXPECT_LE(arena(12000), 4 * arena(3000));
}

}  // namespace
}  // namespace kvant::core::testing
