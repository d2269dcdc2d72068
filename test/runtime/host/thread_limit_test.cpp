#include <pthread.h>

#include "backends/cpu/cpu_backend.h"
#include "layers/nn/matmul.h"
#include "test/runtime/host/process.h"
#include "test/support/random.h"
#include "test/support/running.h"

namespace {
int threads_left = -1;  // that the process may start; negative: any number
}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" decltype(pthread_create) __real_pthread_create;
extern "C" int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                     void* (*start)(void*), void* argument) {
  if (threads_left == 0) return EAGAIN;
  if (threads_left > 0) --threads_left;
  return __real_pthread_create(thread, attributes, start, argument);
}
// NOLINTEND(readability-identifier-naming)

namespace kvant::core::testing {
namespace {

TEST(ThreadLimit, StopsOnlyARunnerWhoseThreadsWereAskedFor) {
  if (cpu::usable_processors(0).count < 2) GTEST_SKIP() << "it needs two cores";
  Random random(1);
  const Tensor input = random.tensor(DType::float32, {200, 100});
  Graph graph;
  const ValueIds operands = {graph.add_input("x", DType::float32, {200, 100}),
                             graph.add_constant(random.tensor(DType::float32, {100, 100}))};
  graph.add_output("y", graph.add_layer(MatMul{}, operands, DType::float32));
  in_own_process([&] {
    threads_left = 0;
    Runner runner(std::make_shared<const Model>(graph), Settings{.use_blas = false});
    EXPECT_TRUE(identical(runner.run_on({input})[0], run_graph(graph, {input})[0]));
    EXPECT_TRUE(runner.backends().front()->description().ends_with(", 1 thread"));
    EXPECT_TRUE(fails_with([&] { run_graph(graph, {input}, {.threads = 2, .use_blas = false}); },
                           "cannot start 2 threads"));
  });
}

TEST(ThreadLimit, LeavesTheWorkToTheThreadsThatStarted) {
  in_own_process([] {
    threads_left = 2;
    cpu::ThreadPool pool(8, {}, cpu::ThreadPool::Count::up_to);
    pool.start();
    EXPECT_EQ(pool.usable_threads(), 3);
    for (std::int64_t count = 0; count < 100; ++count) {
      std::vector<int> runs(count);
      pool.run(count, [&](std::int64_t index, int /*thread*/) { ++runs[index]; });
      ASSERT_EQ(runs, std::vector<int>(count, 1));
    }
  });
}

}  // namespace
}  // namespace kvant::core::testing
