#include <cstdlib>

#include "runtime/backend_list.h"
#include "test/backends/cuda/cases.h"

namespace kvant::core::testing {
namespace {

class CudaFailures : public StandInTest {
 protected:
  static void expect_unavailable(std::string_view cause, std::string_view advice) {
    const BackendStatus status = list_backends({}).front();
    EXPECT_FALSE(status.available);
    const auto model = matmul_model(200);
    for (const std::string_view words : {cause, advice}) {
      EXPECT_NE(status.detail.find(words), std::string::npos) << status.detail;
      EXPECT_TRUE(fails_with([&] { const Runner runner(model, {.backend = "cuda"}); }, words));
    }
    EXPECT_FALSE(auto_takes_gpu(model));
  }

  static void expect_unusable_module(const char* path, std::string_view cause) {
    const std::string stand_in = std::getenv("KVANT_CUDA_MODULE");
    setenv("KVANT_CUDA_MODULE", path, 1);
    expect_unavailable(cause, "install libkvant-cuda");
    setenv("KVANT_CUDA_MODULE", stand_in.c_str(), 1);
  }

  static DeviceCase two_convolutions() {
    Random random(1);
    DeviceCase sample;
    const ValueId x = sample.input(random_reals(random, DType::int8, {1, 4, 4, 8}));
    const ValueId y = add_random_convolution(sample, random, x, {8, 3, 3, 8});
    return sample.output(add_random_convolution(sample, random, y, {8, 3, 3, 1}));
  }
};

TEST_F(CudaFailures, AutoTakesTheGpuOnlyForManyProductsOfBytes) {
  EXPECT_TRUE(auto_takes_gpu(matmul_model(100)));
  EXPECT_TRUE(auto_takes_gpu(matmul_model(dynamic_size)));
  EXPECT_FALSE(auto_takes_gpu(matmul_model(99)));
  EXPECT_FALSE(auto_takes_gpu(matmul_model(200, DType::float32)));
}

TEST_F(CudaFailures, NoModule) {
  expect_unusable_module("missing/libkvant-cuda.so", "no CUDA module at missing/");
}

TEST_F(CudaFailures, AFileThatIsNoModule) {
  expect_unusable_module("/dev/null", "cannot be loaded");
}

TEST_F(CudaFailures, AModuleOfAnotherVersion) {
  const char* path = secure_getenv("KVANT_OTHER_VERSION_MODULE");
  ASSERT_NE(path, nullptr);
  expect_unusable_module(path, "is version 0.0.0");
}

TEST_F(CudaFailures, NoDriver) {
  machine_->driver_version = 0;
  expect_unavailable("no NVIDIA driver", "install JetPack");
}

TEST_F(CudaFailures, AnOldDriver) {
  machine_->driver_version = 11040;
  expect_unavailable("too old: it has CUDA 11.4 and the module needs 12.6",
                     "install a newer driver");
}

TEST_F(CudaFailures, NoDevice) {
  machine_->devices = 0;
  expect_unavailable("finds no GPU", "CUDA_VISIBLE_DEVICES");
}

TEST_F(CudaFailures, NoCodeForTheDevice) {
  machine_->architecture = 75;
  machine_->code_architecture = 0;
  expect_unavailable("no code for stand-in, sm_75", "-Dgpu_targets=75");
}

TEST_F(CudaFailures, ADriverThatHasShutDown) {
  const DeviceCase sample = two_convolutions();
  Runner earlier(sample.model(), {.backend = "cuda"});
  machine_->has_shut_down = true;
  EXPECT_TRUE(fails_with([&] { earlier.run_on(sample.inputs); }, "the GPU failed"));
  EXPECT_FALSE(auto_takes_gpu(matmul_model(200)));
  machine_->has_shut_down = false;  // so that the stand-in's memory is freed
}

TEST_F(CudaFailures, RunningOutOfMemoryAnywhereIsAnError) {
  const DeviceCase sample = two_convolutions();
  ASSERT_TRUE(matches_on_device(sample));
  std::int64_t needed = 0;
  {
    const Runner runner(sample.model(), {.backend = "cuda"});
    needed = INT64_MAX - machine_->free_bytes;
  }
  for (std::int64_t bytes = 0; bytes < needed; bytes += 64) {
    machine_->free_bytes = bytes;
    EXPECT_TRUE(fails_with([&] { const Runner runner(sample.model(), {.backend = "cuda"}); },
                           "out of memory"))
        << bytes;
    EXPECT_EQ(machine_->free_bytes, bytes);
  }
  machine_->free_bytes = needed;
  EXPECT_TRUE(matches_on_device(sample));
}

TEST_F(CudaFailures, AnyCallMayFailAndTheNextRunIsRight) {
  const DeviceCase sample = two_convolutions();
  const auto expected = run_graph(sample.graph, sample.inputs);
  for (const bool integrated : {true, false}) {
    machine_->integrated = integrated;
    bool failed = true;
    for (std::int64_t call = 0; failed; ++call) {
      const auto model = sample.model();
      std::optional<Runner> runner;
      const auto run = [&] {
        if (!runner) runner.emplace(model, Settings{.backend = "cuda"});
        return same_outputs(runner->run_on(sample.inputs), expected);
      };
      machine_->calls_before_failure = call;
      try {
        EXPECT_TRUE(run());
        EXPECT_GE(machine_->calls_before_failure, 0)
            << "the failure of call " << call << " was ignored";
        failed = false;
      } catch (const Error& error) {
        EXPECT_TRUE(error.fault() == Fault::device || error.fault() == Fault::unavailable)
            << error.what();
        EXPECT_TRUE(run()) << "after the failure of call " << call;
      }
    }
  }
}

}  // namespace
}  // namespace kvant::core::testing
