#include <kvant/kvant.h>

#include "serialization/kvant/model_file.h"
#include "test/api/service/networks.h"
#include "test/api/service/system.h"
#include "test/support/random.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

TEST(Endurance, AMillionRunsOnTwoThreadsTakeNothingMore) {
  const auto model = std::make_shared<const Model>(small_network(DType::int8));
  const Tensor input = Random(1).tensor(DType::int8, {1, 4, 4, 8});
  Runner runner = eager_runner(model, 2);
  int started = 0;
  const auto first = [&] {
    const SystemCallHook hook([&](std::string_view call) {
      started += call == "pthread_create" ? 1 : 0;
      return 0;
    });
    return runner.run_on({input});
  }();
  ASSERT_EQ(started, 1);
  const Holdings before = holdings();
  for (int run = 0; run < 1'000'000; ++run) runner.run();
  EXPECT_TRUE(holds_no_more_than(before));
  EXPECT_TRUE(runner.run_on({input}) == first);
}

TEST(Endurance, EverNewShapesTakeNothingMore) {
  const auto model = std::make_shared<const Model>(small_network(DType::int8));
  Runner runner = eager_runner(model, 2);
  const auto resize_through = [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t size = first; size <= last; ++size) {
      const Tensor input = Random(size).tensor(DType::int8, {1, 1 + size % 40, 1 + size / 40, 8});
      const auto outputs = runner.run_on({input});
      if (size % 97 != 0) continue;
      ASSERT_TRUE(outputs == eager_runner(model, 1).run_on({input})) << size;
    }
    runner.resize({{1, 2, 2, 8}});
  };
  // Some kernels, and their packed weights, are only for the smallest shapes or the largest. The
  // programs of the last ones are kept.
  resize_through(0, 50);
  resize_through(1999 - RecentPrograms::most_kept, 1999);
  const Holdings before = holdings();
  resize_through(0, 1999);
  EXPECT_TRUE(holds_no_more_than(before));
}

TEST(Endurance, TenThousandLoadsAndFreesTakeNothingMore) {
  const ScratchFolder folder;
  const std::string path = folder.path("model");
  save_model(path, small_network(DType::int8));
  const std::int64_t dims[] = {1, shared_side, shared_side, 8};
  const kvant_shape shape{4, dims};
  const kvant_settings settings{sizeof settings, "cpu", nullptr, 2};
  const auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) {
      kvant_model* model = nullptr;
      kvant_runner* runner = nullptr;
      ASSERT_FALSE(kvant_model_load(path.c_str(), nullptr, &model) ||
                   kvant_runner_create(model, &settings, &runner) ||
                   kvant_runner_resize(runner, &shape, 1) || kvant_runner_run(runner));
      kvant_model_free(model);
      kvant_runner_free(runner);
    }
  };
  cycle(10);
  const Holdings before = holdings();
  cycle(10'000);
  EXPECT_TRUE(holds_no_more_than(before));
}

}  // namespace
}  // namespace kvant::core::testing
