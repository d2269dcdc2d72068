#include <kvant/kvant.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "runtime/load.h"
#include "serialization/kvant/model_file.h"
#include "test/api/service/networks.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

constexpr int hosts = 4;

void on_many_threads(const std::function<void(int)>& serve) {
  std::array<std::thread, hosts> threads;
  for (int i = 0; i < hosts; ++i) threads[i] = std::thread(serve, i);
  for (std::thread& thread : threads) thread.join();
}

struct Example {
  Example(DType dtype, const Shape& shape)
      : input(Random(2).tensor(dtype, shape)), outputs(run_graph(small_network(dtype), {input})) {}

  Tensor input;
  std::vector<QuantizedTensor> outputs;
};

void expect_outputs(kvant_runner* runner, const Example& example) {
  const kvant_shape shape{4, example.input.shape().dims().data()};
  kvant_tensor* tensor = nullptr;
  ASSERT_EQ(kvant_runner_resize(runner, &shape, 1), KVANT_OK) << kvant_last_error();
  ASSERT_EQ(kvant_runner_input(runner, 0, &tensor), KVANT_OK);
  std::memcpy(kvant_tensor_data(tensor), example.input.data(), kvant_tensor_bytes(tensor));
  ASSERT_EQ(kvant_runner_run(runner), KVANT_OK);
  ASSERT_EQ(kvant_runner_output(runner, 1, &tensor), KVANT_OK);
  EXPECT_EQ(std::memcmp(kvant_tensor_data(tensor), example.outputs[1].codes().data(),
                        kvant_tensor_bytes(tensor)),
            0);
}

TEST(Threads, MakeResizeRunAndFreeRunnersOfAModelThatIsFreedFirst) {
  const ScratchFolder folder;
  save_model(folder.path("model"), small_network(DType::int8));
  const Example examples[] = {{DType::int8, {1, shared_side, shared_side, 8}},
                              {DType::int8, {2, 5, 7, 8}}};
  kvant_model* model = nullptr;
  ASSERT_EQ(kvant_model_load(folder.path("model").c_str(), nullptr, &model), KVANT_OK);
  std::atomic<int> users = hosts;
  on_many_threads([&](int host) {
    const kvant_settings settings{sizeof settings, "cpu", nullptr, 1 + host % 3};
    kvant_runner* runner = nullptr;
    for (int round = 0; round < 4; ++round) {
      kvant_runner_free(runner);
      ASSERT_EQ(kvant_runner_create(model, &settings, &runner), KVANT_OK);
      expect_outputs(runner, examples[(host + round) % 2]);
    }
    if (--users == 0) kvant_model_free(model);
    while (users > 0) std::this_thread::yield();
    for (const Example& example : examples) expect_outputs(runner, example);
    kvant_runner_free(runner);
  });
}

TEST(Threads, WorkersShareLayersOfOddSizes) {
  for (const DType dtype : {DType::int8, DType::float32}) {
    const auto model = std::make_shared<const Model>(small_network(dtype));
    const Example examples[] = {{dtype, {3, 9, 7, 8}}, {dtype, {1, 23, 11, 8}}};
    on_many_threads([&](int host) {
      Runner runner = eager_runner(model, 3, host == 0 ? "portable" : "");
      for (int round = 0; round < 60; ++round) {
        const Example& example = examples[round / 15 % 2];
        ASSERT_TRUE(runner.run_on({example.input}) == example.outputs);
      }
    });
  }
}

TEST(Threads, LoadSaveAndQuantizeAtOnceWithTheirOwnErrors) {
  const ScratchFolder folder;
  const std::string path = folder.path("model");
  save_model(path, small_network(DType::float32));
  kvant_model* shared = nullptr;
  ASSERT_EQ(kvant_model_load(path.c_str(), nullptr, &shared), KVANT_OK);
  on_many_threads([&](int host) {
    const kvant_quantize_options options{sizeof options, KVANT_SCHEME_DYNAMIC};
    const std::string name = text("absent ", host);
    for (int round = 0; round < 10; ++round) {
      kvant_model* quantized = nullptr;
      kvant_model* loaded = nullptr;
      std::size_t index = 0;
      EXPECT_NE(kvant_model_find_input(shared, name.c_str(), &index), KVANT_OK);
      EXPECT_EQ(kvant_model_quantize(shared, &options, nullptr, &quantized), KVANT_OK);
      EXPECT_EQ(kvant_model_save(host % 2 == 0 ? shared : quantized, path.c_str()), KVANT_OK);
      EXPECT_EQ(kvant_model_load(path.c_str(), nullptr, &loaded), KVANT_OK);
      EXPECT_NE(std::strstr(kvant_last_error(), name.c_str()), nullptr) << kvant_last_error();
      kvant_model_free(quantized);
      kvant_model_free(loaded);
    }
  });
  kvant_model_free(shared);
  EXPECT_EQ(folder.names(), std::vector<std::string>{"model"});
}

}  // namespace
}  // namespace kvant::core::testing
