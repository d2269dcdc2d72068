#include <kvant/kvant.h>

#include <atomic>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "layers/math/binary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "serialization/kvant/model_file.h"
#include "test/support/scratch_folder.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

// A count of the runs, and then `steps` squarings of a matrix.
Graph counting_network(int steps) {
  Graph graph;
  ValueId x = graph.add_input("x", DType::float32, {dynamic_size, dynamic_size});
  const ValueId runs = graph.add_state(floats({}, {0}));
  graph.states[0].next =
      graph.add_layer(Binary{}, {runs, graph.add_constant(floats({}, {1}))}, DType::float32);
  graph.add_output("runs", graph.states[0].next);
  for (int step = 0; step < steps; ++step) x = graph.add_layer(MatMul{}, {x, x}, DType::float32);
  graph.add_output("y", x);
  return graph;
}

TEST(Cancel, StopsARunFromAnotherThreadAndLeavesTheRunnerAsItWas) {
  const ScratchFolder folder;
  save_model(folder.path("model"), counting_network(20));
  for (const char* backend : {"cpu", "reference"}) {
    const kvant_settings settings{sizeof settings, backend, nullptr, 2};
    const std::int64_t dims[] = {48, 48};
    const kvant_shape shape{2, dims};
    kvant_model* model = nullptr;
    kvant_runner* runner = nullptr;
    kvant_tensor* runs = nullptr;
    ASSERT_FALSE(kvant_model_load(folder.path("model").c_str(), nullptr, &model) ||
                 kvant_runner_create(model, &settings, &runner) ||
                 kvant_runner_resize(runner, &shape, 1) || kvant_runner_output(runner, 0, &runs));
    std::atomic<bool> has_stopped = false;
    std::thread other([&] {
      while (!has_stopped) {
        kvant_runner_cancel(runner);
        std::this_thread::yield();
      }
    });
    float finished = 0;
    kvant_status status = KVANT_OK;
    while ((status = kvant_runner_run(runner)) == KVANT_OK && finished < 10'000) ++finished;
    has_stopped = true;
    other.join();
    EXPECT_EQ(status, KVANT_ERROR_CANCELLED) << backend;

    kvant_runner_cancel(runner);  // with no run in progress
    kvant_runner_cancel(nullptr);
    EXPECT_EQ(kvant_runner_run(runner), KVANT_OK);
    EXPECT_EQ(*static_cast<float*>(kvant_tensor_data(runs)), finished + 1);
    kvant_runner_free(runner);
    kvant_model_free(model);
  }
}

// Whether a kernel leaves its output untouched in a run that has been cancelled.
bool stops_early(Backend& backend, const Layer& layer, const std::vector<Tensor>& inputs) {
  Operands operands{.outputs = {{}}};
  std::vector<const void*> sources;
  for (const Tensor& input : inputs) {
    operands.inputs.emplace_back(Operand{{input.dtype(), input.shape()}, input});
    sources.push_back(input.data());
  }
  const Kernel kernel = backend.prepare(layer.resolve(operands), operands);
  const Bytes scratch = Bytes::allocate(kernel.scratch_bytes);
  const auto writes = [&](bool is_cancelled) {
    const CancelFlag flag = is_cancelled;
    const CancelScope scope(flag);
    const Tensor output(DType::float32, operands.output().shape);
    void* target = output.data();
    backend.begin_run();
    kernel.run({sources.data(), &target, scratch.data()});
    backend.end_run();
    return output != Tensor(DType::float32, output.shape());
  };
  return !writes(true) && writes(false);
}

TEST(Cancel, ReachesInsideLongLayers) {
  Random random(1);
  const Tensor picture = random.tensor(DType::float32, {1, 24, 24, 16});
  CpuBackend cpu({.threads = 2});
  cpu.context().least_shared_cycles = 0;
  ReferenceBackend reference;
  for (Backend* backend : std::initializer_list<Backend*>{&cpu, &reference}) {
    EXPECT_TRUE(stops_early(*backend, Convolution{},
                            {picture, random.tensor(DType::float32, {8, 3, 3, 16})}));
    EXPECT_TRUE(stops_early(*backend, MatMul{false, true}, {picture, picture}));
    EXPECT_TRUE(stops_early(*backend, Pooling{Pooling::Kind::max, {{5, 5}}}, {picture}));
  }
}

}  // namespace
}  // namespace kvant::core::testing
