#include "layers/nn/matmul.h"
#include "runtime/backend_list.h"
#include "test/runtime/host/process.h"
#include "test/support/random.h"
#include "test/support/running.h"

// With whichever module KVANT_CUDA_MODULE names: none, the stand-in, or the real one.
namespace kvant::core::testing {
namespace {

// Large enough for `auto` to look for a GPU, whatever it is then given.
struct DynamicMatMul {
  DynamicMatMul() {
    Random random(1);
    const QuantParams quant = QuantParams::per_tensor(1);
    input = random.tensor(DType::int8, {1, 1000});
    Graph graph;
    const ValueIds operands = {
        graph.add_input("x", DType::int8, {dynamic_size, 1000}, quant),
        graph.add_constant({random.tensor(DType::int8, {1000, 1000}), quant})};
    graph.add_output("y", graph.add_layer(MatMul{}, operands, DType::float32));
    model = std::make_shared<const Model>(graph);
    expected = run_graph(graph, {input})[0];
  }

  void expect_right(Runner& runner) const {
    EXPECT_TRUE(identical(runner.run_on({input})[0], expected));
  }
  void use_new_runner() const {
    Runner runner(model);
    expect_right(runner);
    EXPECT_TRUE(list_backends({}).back().available);
  }

  std::shared_ptr<const Model> model;
  Tensor input;
  QuantizedTensor expected;
};

TEST(ExitHandler, MakesTheFirstRunner) {
  const DynamicMatMul sample;
  in_own_process([&] { at_exit([&] { sample.use_new_runner(); }); });
}

TEST(ExitHandler, MakesARunnerAfterOthers) {
  const DynamicMatMul sample;
  in_own_process([&] {
    at_exit([&] { sample.use_new_runner(); });
    sample.use_new_runner();
  });
}

TEST(ExitHandler, RunsAndFreesAnEarlierRunner) {
  const DynamicMatMul sample;
  std::optional<Runner> runner;
  in_own_process([&] {
    at_exit([&] {
      try {
        sample.expect_right(*runner);
      } catch (const Error& error) {
        EXPECT_EQ(error.fault(), Fault::device) << "only a GPU's driver may have shut down";
      }
      runner.reset();
    });
    sample.expect_right(runner.emplace(sample.model));
  });
}

}  // namespace
}  // namespace kvant::core::testing
