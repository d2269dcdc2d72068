#include <dlfcn.h>

#include <thread>

#include "backends/cpu/instruction_sets.h"
#include "layers/nn/convolution.h"
#include "test/runtime/host/process.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

// Large enough for several threads.
struct FloatConvolution {
  explicit FloatConvolution(std::int64_t size = 3) {
    Random random(1);
    input = random.tensor(DType::float32, {2, 29, 23, 13});
    Graph graph;
    const ValueIds operands = {
        graph.add_input("x", DType::float32, input.shape().dims()),
        graph.add_constant(random.tensor(DType::float32, {37, size, size, 13})),
        graph.add_constant(random.tensor(DType::float32, {37}))};
    const Convolution layer{{.padding = Window::Padding::same}, 1, {{-9, 9}}};
    graph.add_output("y", graph.add_layer(layer, operands, DType::float32));
    model = std::make_shared<const Model>(graph);
    exact = run_graph(graph, {input})[0];
  }

  Runner with_blas(int threads = 1) const {
    return {model, Settings{.backend = "cpu", .threads = threads, .use_blas = true}};
  }
  QuantizedTensor run(Runner&& runner) const { return runner.run_on({input})[0]; }

  bool is_near(Runner& runner) const {
    const std::vector<float> actual = runner.run_on({input})[0].codes().to_floats();
    // Each of 117 terms of up to 4 may round differently.
    return std::equal(actual.begin(), actual.end(), exact.codes().data<float>(),
                      [](float a, float b) { return std::abs(a - b) <= 117 * 4 * 0x1p-22; });
  }

  std::shared_ptr<const Model> model;
  Tensor input;
  QuantizedTensor exact;
};

bool uses_blas(Runner& runner) { return runner.program().kernel_name(0).starts_with("openblas"); }

class OpenBlas : public ::testing::Test {
 protected:
  void SetUp() override {
    if (access(KVANT_OPENBLAS, R_OK) != 0) GTEST_SKIP() << "install libopenblas0-serial";
  }

  const FloatConvolution sample_;
};

TEST_F(OpenBlas, IsUsedByDefaultOnlyWithoutAVectorMultiplyAdd) {
  const bool has_own = sizeof(void*) == 8 && cpu::available_instruction_sets().size() > 1;
  in_own_process([&] {
    for (const char* isa : {"auto", "portable"}) {
      Runner runner(sample_.model, Settings{.backend = "cpu", .isa = isa});
      EXPECT_EQ(uses_blas(runner), !has_own) << isa;
    }
    EXPECT_TRUE(
        identical(sample_.run({sample_.model, Settings{.use_blas = false}}), sample_.exact));
  });
}

TEST_F(OpenBlas, StartsNoThreadAndGivesTheSameBitsForEachThreadCount) {
  in_own_process([] {
    for (const std::int64_t size : {1, 3}) {
      const FloatConvolution sample(size);
      Runner runner = sample.with_blas();
      EXPECT_TRUE(uses_blas(runner));
      EXPECT_TRUE(sample.is_near(runner));
      EXPECT_EQ(thread_count(), 1);
      for (const int threads : {2, 3, 7})
        EXPECT_TRUE(
            identical(sample.run(sample.with_blas(threads)), sample.run(sample.with_blas())));
    }
  });
}

TEST_F(OpenBlas, ServesSeveralRunnersAtOnce) {
  in_own_process([&] {
    const QuantizedTensor expected = sample_.run(sample_.with_blas());
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        Runner runner = sample_.with_blas();
        for (int run = 0; run < 200; ++run)
          ASSERT_TRUE(identical(runner.run_on({sample_.input})[0], expected));
      });
    }
  });
}

TEST_F(OpenBlas, NeverCallsTheHostsOwn) {
  in_own_process([&] {
    void* hosts = dlopen(KVANT_HOSTS_BLAS, RTLD_NOW | RTLD_GLOBAL);
    ASSERT_NE(hosts, nullptr) << dlerror();
    Runner runner = sample_.with_blas(2);
    EXPECT_TRUE(uses_blas(runner));
    EXPECT_TRUE(sample_.is_near(runner));
    EXPECT_EQ(reinterpret_cast<int (*)()>(dlsym(hosts, "hosts_blas_calls"))(), 0);
  });
}

TEST_F(OpenBlas, IsNotWhatTheHostGetsLater) {
  in_own_process([&] {
    Runner runner = sample_.with_blas();
    EXPECT_TRUE(uses_blas(runner));
    EXPECT_EQ(dlopen("libopenblas.so.0", RTLD_NOW | RTLD_NOLOAD), nullptr);
  });
}

// As late as the destructors of shared libraries.
std::function<void()>* last_action = nullptr;
[[gnu::destructor]] void run_last_action() {
  if (last_action == nullptr) return;
  (*last_action)();
  std::fflush(nullptr);
  if (::testing::Test::HasFailure()) _exit(1);
}

TEST_F(OpenBlas, IsOutlivedByRunners) {
  in_own_process([&] {
    const auto early = std::make_shared<Runner>(sample_.model, Settings{.use_blas = true});
    EXPECT_TRUE(uses_blas(*early));
    last_action = new std::function<void()>([this, early] {
      EXPECT_TRUE(sample_.is_near(*early));
      EXPECT_TRUE(identical(sample_.run(sample_.with_blas()), sample_.exact));
    });
  });
}

TEST_F(OpenBlas, LetsTheHostExitWhileAThreadIsInIt) {
  for (int round = 0; round < 10; ++round) {
    in_own_process([&] {
      static std::atomic<int> runs;
      std::thread([&] {
        for (Runner runner = sample_.with_blas();; ++runs) runner.run();
      }).detach();
      while (runs < 3) std::this_thread::yield();
      last_action = new std::function<void()>([] {
        for (const int before = runs; runs < before + 2;) std::this_thread::yield();
      });
    });
  }
}

}  // namespace
}  // namespace kvant::core::testing
