#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "test/backends/cuda/cases.h"

// The module beside other users of CUDA in its process.
namespace kvant::core::testing {
namespace {

const CudaHost* stand_in_host() {
  void* entry = dlsym(dlopen(std::getenv("KVANT_CUDA_MODULE"), RTLD_NOW), "kvant_stand_in_host");
  return reinterpret_cast<decltype(&kvant_stand_in_host)>(entry)();
}

class CudaGuest : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    host_ = machine_ != nullptr ? stand_in_host() : &real_cuda_host();
    // With a dynamic size, `auto` takes the GPU for a few rows.
    Random random(1);
    const ValueId x = sample_.graph.add_input("x", DType::int8, {1, dynamic_size, 1, 1000},
                                              random.activation(DType::int8));
    sample_.output(add_random_convolution(sample_, random, x, {1000, 1, 1, 1000}));
    sample_.inputs = {random.tensor(DType::int8, {1, 2, 1, 1000})};
    longer_ = {random.tensor(DType::int8, {1, 3, 1, 1000})};
    model_ = sample_.model();
  }
  void TearDown() override {
    model_.reset();
    if (host_ != nullptr) host_->set_context(nullptr);
    CudaTest::TearDown();
  }

  bool is_right(Runner& runner, bool is_longer = false) const {
    const std::vector<Tensor>& inputs = is_longer ? longer_ : sample_.inputs;
    return same_outputs(runner.run_on(inputs), run_graph(sample_.graph, inputs));
  }

  const CudaHost* host_ = nullptr;
  DeviceCase sample_;
  std::vector<Tensor> longer_;
  std::shared_ptr<const Model> model_;
};

TEST_F(CudaGuest, RunnersOfOneModelLiveInTwoContextsAndLeaveTheThreadsOwnAlone) {
  Runner first(model_, {.backend = "cuda"});
  EXPECT_TRUE(is_right(first));
  EXPECT_EQ(host_->current_context(), nullptr);
  void* decoders = host_->create_context(0);
  auto second = std::make_unique<Runner>(model_, Settings{.backend = "cuda"});
  EXPECT_TRUE(is_right(*second) && is_right(first, true));
  EXPECT_EQ(host_->current_context(), decoders);
  std::thread([&] {
    EXPECT_TRUE(is_right(*second, true));
    second.reset();
    EXPECT_EQ(host_->current_context(), nullptr);
  }).join();
}

TEST_F(CudaGuest, NoContextStartsOnAGpuThatWasNotChosen) {
  // With one GPU, the app's own context on it must be the only one.
  if (machine_ != nullptr) machine_->devices = 2;
  host_->reset_device(0);
  host_->create_context(machine_ != nullptr ? 1 : 0);
  auto runner = std::make_unique<Runner>(model_, Settings{.backend = "auto"});
  std::thread([&] {
    EXPECT_TRUE(is_right(*runner));
    runner.reset();
    model_.reset();
  }).join();
  EXPECT_FALSE(host_->has_primary_context(0));
}

TEST_F(CudaGuest, AfterAResetAutoGoesOnAndNewRunnersStartAfresh) {
  Runner chosen(model_, {.backend = "auto"});
  Runner forced(model_, {.backend = "cuda"});
  ASSERT_TRUE(is_right(chosen) && is_right(forced));
  ASSERT_EQ(placement(chosen), "cuda");
  host_->reset_device(0);
  Runner fresh(model_, {.backend = "cuda"});
  EXPECT_TRUE(is_right(fresh));
  EXPECT_TRUE(fails_with([&] { is_right(forced); }, "was reset or destroyed"));
  EXPECT_TRUE(is_right(chosen) && is_right(chosen, true));
}

TEST_F(CudaGuest, RunnersOutliveTheContextThatTheyWereMadeIn) {
  void* decoders = host_->create_context(0);
  Runner chosen(model_, {.backend = "auto"});
  Runner forced(model_, {.backend = "cuda"});
  ASSERT_TRUE(is_right(chosen) && is_right(forced));
  host_->destroy_context(decoders);
  EXPECT_TRUE(fails_with([&] { is_right(forced); }, "was reset or destroyed"));
  // It may get the old one's handle.
  host_->create_context(0);
  EXPECT_TRUE(fails_with([&] { is_right(forced); }, "was reset or destroyed"));
  Runner fresh(model_, {.backend = "cuda"});
  EXPECT_TRUE(is_right(chosen) && is_right(fresh));
}

TEST_F(CudaGuest, AnotherThreadsCaptureComesToNoHarm) {
  host_->reset_device(0);
  EXPECT_TRUE(host_->capture_survives([&] {
    Runner runner(std::exchange(model_, nullptr), {.backend = "cuda"});
    EXPECT_TRUE(is_right(runner) && is_right(runner, true));
  }));
}

TEST_F(CudaGuest, InTheChildOfAForkAutoUsesTheCpuAndCudaGivesAStatus) {
  auto chosen = std::make_unique<Runner>(model_, Settings{.backend = "auto", .threads = 1});
  auto forced = std::make_unique<Runner>(model_, Settings{.backend = "cuda", .threads = 1});
  ASSERT_TRUE(is_right(*chosen) && is_right(*forced));
  ASSERT_EQ(placement(*chosen), "cuda");
  const pid_t child = fork();
  if (child == 0) {
    const bool behaves = is_right(*chosen) && is_right(*chosen, true) && !auto_takes_gpu(model_) &&
                         fails_with([&] { is_right(*forced); }, "does not survive a fork") &&
                         fails_with([&] { const Runner late(model_, {.backend = "cuda"}); },
                                    "does not survive a fork");
    chosen.reset();
    forced.reset();
    model_.reset();
    _exit(behaves ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(is_right(*forced));
}

}  // namespace
}  // namespace kvant::core::testing
