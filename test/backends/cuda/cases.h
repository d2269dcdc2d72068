#pragma once

#include "test/backends/cuda/stand_in/machine.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/values.h"

// These tests use whichever module KVANT_CUDA_MODULE names: the stand-in, or the real one.
namespace kvant::core::testing {

// Skipped where there is neither a stand-in nor a GPU.
class CudaTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  stand_in::Machine* machine_ = nullptr;  // null with the real module
};

// For what needs a machine that can be changed and watched.
class StandInTest : public CudaTest {
 protected:
  void SetUp() override;
};

// A graph, and values for its inputs.
struct DeviceCase {
  Graph graph;
  std::vector<Tensor> inputs;

  ValueId input(const QuantizedTensor& tensor);
  ValueId constant(const QuantizedTensor& tensor) { return graph.add_constant(tensor); }
  ValueId layer(const Layer& kind, const ValueIds& operands, const Encoding& encoding);
  DeviceCase& output(ValueId id);
  std::shared_ptr<const Model> model() const { return std::make_shared<const Model>(graph); }
};

// A float type, or codes with one random scale that span about `range`.
// A convolution of int8 codes with one scale for each output channel.
ValueId add_random_convolution(DeviceCase& sample, Random& random, ValueId x, const Shape& weights);

// `rows` million multiply-accumulates.
std::shared_ptr<const Model> matmul_model(std::int64_t rows, DType dtype = DType::int8);
bool auto_takes_gpu(const std::shared_ptr<const Model>& model);

// The backend of each node, as in "cuda cpu cuda"; every backend but cuda reads as cpu.
std::string placement(Runner& runner);
::testing::AssertionResult same_outputs(const std::vector<QuantizedTensor>& actual,
                                        const std::vector<QuantizedTensor>& expected);
// Passes if the cuda backend gives the reference's bytes, with this placement.
::testing::AssertionResult matches_on_device(const DeviceCase& sample,
                                             std::string_view expected_placement = "cuda");
::testing::AssertionResult matches_on_device(const Layer& layer,
                                             const std::vector<QuantizedTensor>& inputs,
                                             const Encoding& output);

}  // namespace kvant::core::testing
