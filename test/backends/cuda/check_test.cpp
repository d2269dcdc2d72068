#include <dlfcn.h>

#include <set>

#include "runtime/backend_list.h"
#include "test/backends/cuda/cases.h"

// The check that `auto` makes before it trusts a GPU.
namespace kvant::core::testing {
namespace {

class CudaCheck : public StandInTest {
 protected:
  // Each kind of GPU is checked once in a process.
  void fit_new_gpu() {
    static int architecture = 1000;
    *machine_ = {.architecture = ++architecture, .code_architecture = 90};
  }

  static std::set<std::string> all_kernels() {
    void* entry =
        dlsym(dlopen(std::getenv("KVANT_CUDA_MODULE"), RTLD_NOW), "kvant_stand_in_kernels");
    return *reinterpret_cast<decltype(&kvant_stand_in_kernels)>(entry)();
  }

  static std::string status() { return list_backends({}).front().detail; }

  const std::shared_ptr<const Model> large_ = matmul_model(100);
};

TEST_F(CudaCheck, ReachesEveryKernelOnAGpuOfAnySize) {
  for (const int multiprocessors : {1, 132}) {
    fit_new_gpu();
    machine_->multiprocessors = multiprocessors;
    EXPECT_TRUE(auto_takes_gpu(large_)) << status();
    EXPECT_EQ(std::set(machine_->kernels.begin(), machine_->kernels.end()), all_kernels());
  }
}

TEST_F(CudaCheck, IsPassedByDiscreteGpusAndWithoutTensorCores) {
  fit_new_gpu();
  machine_->integrated = false;
  machine_->code_architecture = 72;
  EXPECT_TRUE(auto_takes_gpu(large_));
  EXPECT_TRUE(status().ends_with("; it passed a brief check against the CPU")) << status();
}

TEST_F(CudaCheck, RunsOnceAndOnlyWhenAutoWouldTakeTheGpu) {
  fit_new_gpu();
  EXPECT_FALSE(auto_takes_gpu(matmul_model(1)));
  choose_backends({.backend = "cuda"}, large_->graph(), large_->packed_weights());
  EXPECT_EQ(machine_->graph_launches, 0);
  EXPECT_TRUE(auto_takes_gpu(large_));
  EXPECT_GT(std::exchange(machine_->graph_launches, 0), 0);
  EXPECT_TRUE(auto_takes_gpu(large_));
  EXPECT_EQ(machine_->graph_launches, 0);
}

TEST_F(CudaCheck, OneWrongBitFromAnyKernelKeepsAutoOnTheCpu) {
  ASSERT_FALSE(all_kernels().empty());
  for (const std::string& kernel : all_kernels()) {
    fit_new_gpu();
    machine_->faulty_kernel = kernel;
    EXPECT_FALSE(auto_takes_gpu(large_)) << kernel;
    machine_->faulty_kernel.clear();
    EXPECT_FALSE(auto_takes_gpu(large_)) << kernel;
    EXPECT_NE(status().find("; auto uses the CPU instead, since its "), std::string::npos);
  }
  EXPECT_TRUE(status().ends_with("cache kernels give other bytes than the CPU")) << status();
}

TEST_F(CudaCheck, ThatCannotFinishIsTriedAgain) {
  fit_new_gpu();
  machine_->free_bytes = 0;
  EXPECT_FALSE(auto_takes_gpu(large_));
  EXPECT_NE(status().find("out of memory"), std::string::npos) << status();
  machine_->free_bytes = INT64_MAX;
  EXPECT_TRUE(auto_takes_gpu(large_));
}

}  // namespace
}  // namespace kvant::core::testing
