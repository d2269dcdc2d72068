#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <thread>

#include "backends/reference/reference_backend.h"
#include "layers/detection/detection.h"
#include "layers/math/binary.h"
#include "layers/math/top_k.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/recurrent.h"
#include "layers/shape/gather.h"
#include "layers/shape/non_zero.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/transpose.h"
#include "test/support/values.h"

namespace {
std::atomic<std::int64_t> allocation_count;
}  // namespace

void* operator new(std::size_t size) {
  ++allocation_count;
  void* memory = std::malloc(size > 0 ? size : 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace kvant::core::testing {
namespace {

std::shared_ptr<const Model> model_of(Graph graph) {
  return std::make_shared<const Model>(std::move(graph));
}

// y = x + the state; the state becomes y.
Graph running_sum(Ints dims) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, std::move(dims));
  const ValueId sum =
      graph.add_layer(Binary{}, {x, graph.add_state(floats({2}, {10, 20}))}, DType::float32);
  graph.states[0].next = sum;
  graph.add_output("y", sum);
  return graph;
}

Graph negating_graph(Ints dims) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, std::move(dims));
  graph.add_output("y", graph.add_layer(Unary{{UnaryOp::negate}}, {x}, DType::float32));
  return graph;
}

TEST(Runner, CarriesItsOwnStateUntilReset) {
  const auto model = model_of(running_sum({2}));
  Runner runner(model);
  const std::vector<Tensor> x = {floats({2}, {1, 2})};
  runner.run_on(x);
  EXPECT_EQ(doubles(runner.run_on(x)[0]), (Doubles{12, 24}));
  EXPECT_EQ(doubles(Runner(model).run_on(x)[0]), (Doubles{11, 22}));
  runner.reset();
  EXPECT_EQ(doubles(runner.run_on(x)[0]), (Doubles{11, 22}));
}

TEST(Runner, SwapsStatesAtOnce) {
  Graph graph;
  const ValueId a = graph.add_state(floats({}, {1}));
  const ValueId b = graph.add_state(floats({}, {2}));
  graph.states[0].next = b;
  graph.states[1].next = a;
  graph.add_output("a", a);
  Runner runner(model_of(graph));
  for (const double expected : {1, 2, 1}) EXPECT_EQ(doubles(runner.run_on({})[0])[0], expected);
}

TEST(Runner, ResizesAndSurvivesAFailedResize) {
  Graph graph = negating_graph({dynamic_size, 2});
  graph.inputs[0].usual_dims = {5, 2};
  Runner runner(model_of(graph));
  EXPECT_EQ(runner.output_type(0).shape, (Shape{5, 2}));
  EXPECT_EQ(runner.run_on({floats({1, 2}, {1, 2})})[0].codes(), floats({1, 2}, {-1, -2}));
  EXPECT_TRUE(
      fails_with([&] { runner.resize({{1, 3}}); }, "has the shape [1, 3]; expected [any, 2]"));
  EXPECT_TRUE(fails_with([&] { runner.run_on({counting({1, 2})}); }, "is int32; expected float32"));
  runner.run();
  EXPECT_EQ(static_cast<float*>(runner.output_data(0))[1], -2);
  EXPECT_EQ(runner.run_on({floats({0, 2}, {})})[0].codes().shape(), (Shape{0, 2}));
}

TEST(Runner, ReturnsToEarlierShapesWithTheirProgramAndNoTraceOfOtherRuns) {
  Runner runner(model_of(negating_graph({dynamic_size})));
  runner.resize({{2}});
  const Program* first = &runner.program();
  std::vector<float> bound(2 + read_slack, 7);
  runner.bind_output(0, bound.data(), bound.size() * sizeof(float));
  for (const std::int64_t length : {3, 5000, 4})
    runner.run_on({floats({length}, std::vector<float>(length, 1))});
  runner.resize({{2}});
  EXPECT_EQ(&runner.program(), first);
  for (const void* data : {runner.input_data(0), runner.output_data(0)})
    EXPECT_EQ(static_cast<const float*>(data)[1], 0);
  EXPECT_EQ(runner.run_on({floats({2}, {1, 2})})[0].codes(), floats({2}, {-1, -2}));
  EXPECT_EQ(bound[0], 7);
}

TEST(Runner, RefusesAStateThatChangesShape) {
  Runner runner(model_of(running_sum({dynamic_size, 2})));
  EXPECT_TRUE(fails_with([&] { runner.resize({{3, 2}}); }, "but is assigned float32[3, 2]"));
}

TEST(Runner, UsesBoundMemoryWithOrWithoutSlack) {
  for (const std::size_t spare : {std::size_t{0}, read_slack}) {
    Runner runner(model_of(negating_graph({2})));
    std::vector<float> x(2 + spare / 4, 3);
    std::vector<float> y(x.size() + 1, 7);
    runner.bind_input(0, x.data(), 8 + spare);
    runner.bind_output(0, y.data(), 8 + spare);
    runner.run();
    EXPECT_EQ((std::vector{x[1], y[1], y[2]}), (std::vector<float>{3, -3, 7}));
    runner.bind_output(0, nullptr, 0);
    x[1] = 4;
    runner.run();
    EXPECT_EQ(y[1], -3);
    EXPECT_EQ(static_cast<float*>(runner.output_data(0))[1], -4);
    EXPECT_TRUE(fails_with([&] { runner.bind_input(0, x.data(), 7); }, "needs 8"));
    EXPECT_TRUE(fails_with([&] { runner.bind_input(0, reinterpret_cast<char*>(y.data()) + 1, 8); },
                           "not aligned"));
    EXPECT_TRUE(fails_with([&] { runner.bind_input(1, x.data(), 8); }, "there is no input 1"));
  }
}

TEST(Runner, RefusesAnOutputThatOverlapsAnything) {
  Graph graph = negating_graph({4});
  graph.add_output(
      "sum",
      graph.add_layer(Binary{}, {graph.inputs[0].value, graph.add_input("z", DType::float32, {4})},
                      DType::float32));
  for (const std::size_t bytes : {std::size_t{16}, 16 + read_slack}) {
    Runner runner(model_of(graph));
    std::vector<float> memory(64, 1);
    const auto is_refused = [](const auto& bind) { return fails_with(bind, "overlaps that of"); };
    runner.bind_input(0, &memory[4], bytes);
    runner.bind_input(1, &memory[4], bytes);
    for (const int first : {1, 4, 7})
      EXPECT_TRUE(is_refused([&] { runner.bind_output(0, &memory[first], bytes); }));
    runner.bind_output(0, &memory[0], bytes);
    EXPECT_TRUE(is_refused([&] { runner.bind_output(1, &memory[0], bytes); }));
    EXPECT_TRUE(is_refused([&] { runner.bind_input(1, &memory[3], bytes); }));
    EXPECT_TRUE(is_refused([&] { runner.bind_input(1, runner.output_data(1), bytes); }));
    runner.bind_output(1, &memory[8], bytes);
    runner.run();
    EXPECT_EQ((std::vector{memory[3], memory[4], memory[7], memory[8]}),
              (std::vector<float>{-1, 1, 1, 2}));
  }
}

TEST(Runner, LetsBuffersChangePlacesBetweenRuns) {
  Runner runner(model_of(negating_graph({2})));
  std::vector<float> from(32, 3);
  std::vector<float> to(32);
  for (const float expected : {-3.0F, 3.0F, -3.0F}) {
    runner.bind_output(0, to.data(), 128);
    runner.bind_input(0, from.data(), 128);
    runner.run();
    EXPECT_EQ(to[1], expected);
    from.swap(to);
  }
  runner.bind_input(0, from.data(), 128);
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_TRUE(fails_with([&] { runner.run(); }, "of input 'x' overlaps that of output"));
}

TEST(Runner, GivesEachOutputItsOwnMemory) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::int32, {2});
  const ValueId view = graph.add_layer(Reshape{.dims = {2, 1}}, {x}, DType::int32);
  for (const ValueId id : {x, view, view}) graph.add_output("y", id);
  Runner runner(model_of(graph));
  for (const auto& output : runner.run_on({counting({2})}))
    EXPECT_EQ(doubles(output), (Doubles{0, 1}));
  EXPECT_NE(runner.output_data(0), runner.input_data(0));
  EXPECT_NE(runner.output_data(1), runner.input_data(0));
  EXPECT_NE(runner.output_data(1), runner.output_data(2));
}

TEST(Runner, KeepsRoomForTheMostThatCanBeFound) {
  Graph graph;
  const ValueIds found = {graph.add_value(DType::int64), graph.add_value(DType::int64)};
  graph.add_node(NonZero{}, {graph.add_input("x", DType::boolean, {3})}, found);
  const ValueId places = graph.add_layer(Slice{.starts = {0}, .axes = {1}},
                                         {found[0], no_value, found[1]}, DType::int64);
  graph.add_output("y", graph.add_layer(Transpose{}, {places}, DType::int64));
  Runner runner(model_of(graph));
  EXPECT_EQ(runner.graph().outputs[0].dims, (Ints{dynamic_size, 1}));
  EXPECT_EQ(runner.output_type(0).shape, (Shape{3, 1}));
  const void* data = runner.output_data(0);
  EXPECT_EQ(runner.run_on({bools({3}, {0, 1, 0})})[0].codes().to_ints(), Ints{1});
  EXPECT_EQ(runner.run_on({bools({3}, {1, 1, 1})})[0].codes().to_ints(), (Ints{0, 1, 2}));
  EXPECT_EQ(runner.output_data(0), data);
}

TEST(Runner, AllocatesNothingInBranchesOfFixedShapes) {
  Graph graph = negating_graph({2});
  const ValueId y = graph.outputs[0].value;
  graph.outputs[0].value = add_if(
      graph, graph.add_input("on", DType::boolean, {}),
      [&] { return graph.add_layer(Binary{}, {y, y}, DType::float32); }, [&] { return y; });
  Runner runner(model_of(graph));
  EXPECT_EQ(runner.output_type(0).shape, Shape{2});
  static_cast<float*>(runner.input_data(0))[1] = 3;
  const std::int64_t before = allocation_count;
  for (const bool on : {true, false}) {
    *static_cast<bool*>(runner.input_data(1)) = on;
    runner.run();
    EXPECT_EQ(static_cast<float*>(runner.output_data(0))[1], on ? -6 : -3);
  }
  EXPECT_EQ(allocation_count, before);
}

TEST(Runner, NamesTheLayerThatMeetsABadIndexAndRunsAgain) {
  Graph graph;
  const ValueIds inputs = {graph.add_constant(counting({3})),
                           graph.add_input("i", DType::int32, {})};
  graph.add_output("y", graph.add_layer(Gather{}, inputs, DType::int32));
  graph.nodes.back().name = "embedding";
  Runner runner(model_of(graph));
  EXPECT_TRUE(
      fails_with([&] { runner.run_on({int32s({}, {3})}); }, "'embedding' (gather): the index 3"));
  EXPECT_EQ(runner.run_on({int32s({}, {2})})[0].codes(), int32s({}, {2}));
}

TEST(Runner, IgnoresTheHostsRoundingAndGivesOneNan) {
  Runner runner(model_of(running_sum({2})));
  ASSERT_EQ(std::fesetround(FE_UPWARD), 0);
  const auto y = runner.run_on({floats({2}, {0x1p-30F, bit_cast<float>(0xffc00123U)})});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(identical(y[0], floats({2}, {10, not_a_number()})));
}

TEST(Runner, GivesOneNanWhereverItLiesAndKeepsInfinities) {
  constexpr std::int64_t count = 83;
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {count});
  graph.add_output("y", graph.add_layer(Unary{{UnaryOp::negate}}, {x}, DType::float32));
  Runner runner(model_of(graph));
  for (std::int64_t place = 0; place < count; ++place) {
    std::vector<float> values(count, 1);
    std::vector<float> expected(count, -1);
    values[place] = bit_cast<float>(0x7fc00123U);
    expected[place] = not_a_number();
    values[(place + 1) % count] = infinity;
    expected[(place + 1) % count] = -infinity;
    EXPECT_TRUE(identical(runner.run_on({floats({count}, values)})[0], floats({count}, expected)))
        << place;
  }
}

class UnaryOnlyBackend final : public Backend {
 public:
  std::string_view name() const override { return "unary only"; }
  std::string description() const override { return ""; }
  bool claims(const Layer& layer, const Operands& /*operands*/) const override {
    return layer.as<Unary>() != nullptr;
  }
  Kernel prepare(const Layer& layer, const Operands& operands) override {
    return layer.reference(operands);
  }
};

TEST(Runner, PassesUnclaimedLayersToTheNextBackend) {
  Graph graph = negating_graph({1});
  ValueId& y = graph.outputs[0].value;
  y = graph.add_layer(Binary{BinaryOp::power}, {y, graph.inputs[0].value}, DType::float32);
  const auto runner_with = [&](bool reference) {
    Backends backends;
    backends.push_back(std::make_unique<UnaryOnlyBackend>());
    if (reference) backends.push_back(std::make_unique<ReferenceBackend>());
    return std::make_unique<Runner>(model_of(graph), std::move(backends));
  };
  const auto runner = runner_with(true);
  EXPECT_EQ(doubles(runner->run_on({floats({1}, {3})})[0]), Doubles{-27});
  EXPECT_EQ(runner->program().graph().nodes[0].backend, "unary only");
  EXPECT_EQ(runner->program().graph().nodes[1].backend, "reference");
  EXPECT_TRUE(fails_with([&] { runner_with(false); }, "a binary layer: no backend runs it"));
  EXPECT_TRUE(
      fails_with([&] { Runner(model_of(graph), {.backend = "abacus"}).run(); }, "'abacus'"));
}

// An LSTM over int8 weights, whose states are then ranked and read as boxes.
Graph many_layers(Random& random) {
  Graph graph;
  const auto add = [&](const Layer& layer, const ValueIds& inputs,
                       const std::vector<DType>& types) {
    ValueIds outputs;
    for (const DType dtype : types)
      graph.add_output("y", outputs.emplace_back(graph.add_value(dtype)));
    graph.add_node(layer, inputs, outputs);
    return outputs[0];
  };
  const auto weights = [&](const Shape& shape) {
    return graph.add_constant(random_reals(random, DType::int8, shape));
  };
  constexpr DType real = DType::float32;
  const ValueId states =
      add(Recurrent{.batch_first = true, .dynamic = GemmOptions::Dynamic::per_row},
          {graph.add_input("x", real, {1, 4, 8}), weights({16, 8}), weights({16, 4})},
          {real, real, real});
  add(TopK{2}, {states}, {real, DType::int32});
  add(NonMaxSuppression{.most_per_class = 2}, {states, states}, {DType::int32, DType::int32});
  add(DetectionPostProcess{.classes = 4}, {states, states, weights({4, 4})},
      {real, real, real, real});
  add(MatMul{}, {states, weights({4, 9})}, {real});
  return graph;
}

TEST(Runner, AllocatesNothingWhileRunning) {
  Random random(1);
  const auto model = model_of(many_layers(random));
  const Tensor x = random.tensor(DType::float32, {1, 4, 8});
  for (const char* backend : {"reference", "auto"}) {
    Runner runner(model, {.backend = backend});
    std::memcpy(runner.input_data(0), x.data(), x.bytes().size());
    const std::int64_t before = allocation_count;
    runner.run();
    EXPECT_EQ(allocation_count, before) << backend;
  }
}

TEST(Runner, SharesAModelBetweenThreads) {
  Random random(2);
  const Graph graph = many_layers(random);
  const auto model = model_of(graph);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    const Tensor x = random.tensor(DType::float32, {1, 4, 8});
    threads.emplace_back([=, expected = run_graph(graph, {x})] {
      Runner runner(model);
      for (int round = 0; round < 20; ++round) EXPECT_TRUE(runner.run_on({x}) == expected);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace kvant::core::testing
