#include <sys/resource.h>

#include "backends/cpu/gemm/blas.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/resize.h"
#include "layers/shape/tile.h"
#include "quantization/comparison.h"
#include "quantization/quantizer.h"
#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/kvant/model_file.h"
#include "test/support/scratch_folder.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

constexpr std::int64_t mib = 1 << 20;
constexpr std::string_view advice = "raise the memory limit";

std::shared_ptr<const Model> load_limited(const Graph& graph, std::uint64_t limit) {
  const ScratchFolder folder;
  save_model(folder.path("model"), graph);
  return load_model(folder.path("model"), {.memory_limit = limit});
}

// Its weights take 1 MiB, and each row of its input and output 4 KiB.
Graph dense_layer() {
  Graph graph;
  const ValueIds operands = {graph.add_input("x", DType::float32, {dynamic_size, 512}),
                             graph.add_constant(Tensor(DType::float32, {512, 512}))};
  graph.add_output("y", graph.add_layer(MatMul{}, operands, DType::float32));
  return graph;
}

TEST(MemoryLimit, CoversTheFileWhereverItComesFrom) {
  const ScratchFolder folder;
  const std::int64_t size = save_model(folder.path("model"), dense_layer());
  const LoadOptions tight{.memory_limit = mib};
  const std::string message =
      text("needs at least ", size, " bytes of memory, and the limit is ", mib, "; ", advice);
  EXPECT_TRUE(fails_with([&] { load_model(folder.path("model"), tight); }, message));
  const Bytes file = read_file(folder.path("model"));
  EXPECT_TRUE(fails_with([&] { load_copied_model(file.data(), file.size(), tight); }, message));
  EXPECT_EQ(load_model(folder.path("model"), {.memory_limit = 2 * mib})->budget()->used,
            size + layer_bytes_in_model);
}

TEST(MemoryLimit, CoversPackedWeightsOnceAndEachArena) {
  const Settings cpu{.backend = "cpu", .threads = 1};
  Runner starved(load_limited(dense_layer(), mib + 8192), cpu);
  EXPECT_TRUE(fails_with([&] { starved.resize({{1, 512}}); }, advice));

  const auto model = load_limited(dense_layer(), 5 * mib);
  Runner first(model, cpu);
  first.resize({{256, 512}});
  const std::int64_t with_one = model->budget()->used;
  EXPECT_NEAR(with_one, 3 * mib, 0.1 * mib);
  {
    Runner second(model, cpu);
    second.resize({{256, 512}});
    EXPECT_NEAR(model->budget()->used, 4 * mib, 0.1 * mib);
    Runner third(model, cpu);
    EXPECT_TRUE(fails_with([&] { third.resize({{256, 512}}); }, advice));
  }
  EXPECT_EQ(model->budget()->used, with_one);
}

// Runs with no limit, and with one that leaves `room` beside the file.
void expect_same_bytes_within(const Graph& graph, std::int64_t room, const Tensor& input) {
  const Settings cpu{.backend = "cpu", .threads = 1};
  const auto model = load_limited(graph, load_limited(graph, 100 * mib)->budget()->used + room);
  Runner runner(model, cpu);
  EXPECT_TRUE(identical(runner.run_on({input})[0], run_graph(graph, {input})[0]));
  EXPECT_NE(runner.program().kernel_name(0), "reference");
}

TEST(MemoryLimit, PrefersPackingAsItRunsToARefusal) {
  Random random(1);
  Graph graph = dense_layer();
  graph[1].constant = random.tensor(DType::float32, {512, 512});
  expect_same_bytes_within(graph, mib / 2, random.tensor(DType::float32, {1, 512}));
}

TEST(MemoryLimit, PrefersCompactPackedWeightsToARefusal) {
  Random random(1);
  Graph graph;
  const Shape shape{1, 16, 16, 128};
  const auto codes = QuantParams::per_tensor(0.01F);
  ValueId x = graph.add_input("x", DType::int8, shape.dims(), codes);
  const Shape filters{128, 3, 3, 128};
  for (int layer = 0; layer < 4; ++layer) {
    Ints small(filters.count());
    for (std::int64_t& weight : small) weight = random.integer(-9, 9);
    const ValueId weights =
        graph.add_constant({Tensor::of_ints(DType::int8, filters, small), codes});
    x = graph.add_layer(Convolution{{.padding = Window::Padding::same}}, {x, weights}, DType::int8,
                        codes);
  }
  graph.add_output("y", x);
  // Winograd tiles would take eight times the weights.
  expect_same_bytes_within(graph, 3 * (4 * filters.count()), random.tensor(DType::int8, shape));
}

TEST(MemoryLimit, CoversQuantizingAndComparing) {
  // A run holds 3 MiB at a time; to watch every layer takes 25, and its bias error as much again.
  Random random(1);
  Graph graph;
  const Shape shape{1, 16384, 16};
  ValueId x = graph.add_input("x", DType::float32, shape.dims());
  for (int layer = 0; layer < 24; ++layer) {
    const ValueId y = graph.add_value(DType::float32, {}, text("fc", layer));
    graph.add_node(MatMul{}, {x, graph.add_constant(random.tensor(DType::float32, {16, 16}, 0.4F))},
                   {y});
    x = y;
  }
  graph.add_output("y", x);
  const Samples samples = samples_in({random.tensor(DType::float32, shape)}, graph);
  const auto model = load_limited(graph, 8 * mib);
  const std::int64_t loaded = model->budget()->used;
  EXPECT_TRUE(fails_with([&] { quantize_model(*model, samples, {}); }, advice));
  EXPECT_TRUE(fails_with([&] { compare_models(*model, *model, samples, {}); }, advice));
  EXPECT_EQ(model->budget()->used, loaded);
  EXPECT_EQ(quantize_model(*load_limited(graph, 64 * mib), samples, {}).measured_samples, 1);
}

TEST(MemoryLimit, LeavesARunnerAsItWasAndAllMemoryComesBack) {
  std::shared_ptr<MemoryBudget> budget;
  {
    Runner runner(load_limited(dense_layer(), 4 * mib));
    budget = runner.model().budget();
    runner.resize({{2, 512}});
    EXPECT_TRUE(fails_with([&] { runner.resize({{1024, 512}}); }, advice));
    EXPECT_EQ(runner.output_type(0).shape, Shape({2, 512}));
    runner.run();
    EXPECT_NO_THROW(Bytes::allocate(8 * mib));  // the app's own tensors do not count
  }
  EXPECT_EQ(budget->used, 0);
}

TEST(MemoryLimit, CoversFoldedConstantsInBranchesToo) {
  Graph graph;
  const ValueId condition = graph.add_input("c", DType::boolean, {});
  const auto zeros = [&] {
    return graph.add_layer(Expand{{2 * mib}}, {graph.add_constant(bools({}, {0}))}, DType::boolean);
  };
  const ValueId other = graph.add_input("x", DType::boolean, {2 * mib});
  graph.add_output("y", add_if(graph, condition, zeros, [&] { return other; }));
  EXPECT_TRUE(fails_with([&] { load_limited(graph, mib); }, advice));
  EXPECT_GE(load_limited(graph, 3 * mib)->budget()->used, 2 * mib);
}

TEST(MemoryLimit, CoversScalesAndLayers) {
  const auto budget = std::make_shared<MemoryBudget>(mib);
  const BudgetScope scope(budget);
  const QuantParams params = QuantParams::per_axis(0, QuantParams::Scales(1000, 1));
  EXPECT_EQ(budget->used, 8000);
  Graph graph;
  const auto grow = [&] {
    for (int i = 0; i < 2000; ++i) graph.add_node(MatMul{}, {}, {});
  };
  EXPECT_TRUE(fails_with(grow, advice));
}

TEST(MemoryLimit, CoversTheLayersOfTheModelAndOfEachRunner) {
  Graph graph;
  ValueId x = graph.add_input("x", DType::float32, {1, 1});
  for (int i = 0; i < 1000; ++i) x = graph.add_layer(MatMul{}, {x, x}, DType::float32);
  graph.add_output("y", x);
  const auto model = load_limited(graph, 5 * mib);
  const Runner first(model);
  EXPECT_TRUE(fails_with([&] { const Runner second(model); }, advice));
}

TEST(MemoryLimit, RefusesAnArenaBeforeKernelsMakeTheirTables) {
  Graph graph;
  const ValueId x = graph.add_input("x", DType::float32, {1});
  graph.add_output("y", graph.add_layer(Resize{.sizes = {200'000'000}}, {x}, DType::float32));
  const auto model = load_limited(graph, mib);
  rusage before{};
  getrusage(RUSAGE_SELF, &before);
  EXPECT_TRUE(fails_with([&] { const Runner runner(model); }, "needs at least 8000"));
  rusage after{};
  getrusage(RUSAGE_SELF, &after);
  EXPECT_LT(after.ru_maxrss - before.ru_maxrss, 100'000);  // KiB; the table would take 2.4 GB
}

TEST(MemoryLimit, OfAnyKindKeepsModelsOffOpenBlas) {
  const auto uses_blas = [](std::uint64_t limit) {
    Runner runner(load_limited(dense_layer(), limit), {.backend = "cpu", .use_blas = true});
    return runner.program().kernel_name(0).starts_with("openblas");
  };
  if (cpu::Blas::open() == nullptr) GTEST_SKIP() << "OpenBLAS is not in use here";
  EXPECT_TRUE(uses_blas(0));
  EXPECT_FALSE(uses_blas(100 * mib));
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    const rlimit open{RLIM_INFINITY, RLIM_INFINITY};
    const rlimit capped{RLIM_INFINITY / 2, RLIM_INFINITY};
    rlimit seen{};
    ASSERT_EQ(setrlimit(resource, &capped), 0);
    getrlimit(resource, &seen);  // QEMU ignores the change
    EXPECT_EQ(uses_blas(0), seen.rlim_cur == RLIM_INFINITY);
    ASSERT_EQ(setrlimit(resource, &open), 0);
  }
}

}  // namespace
}  // namespace kvant::core::testing
