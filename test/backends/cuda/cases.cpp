#include "test/backends/cuda/cases.h"

#include <dlfcn.h>

#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "runtime/backend_list.h"

namespace kvant::core::testing {

void CudaTest::SetUp() {
  const BackendStatus status = list_backends({}).front();
  const char* path = secure_getenv("KVANT_CUDA_MODULE");
  // A module that is asked for must work.
  ASSERT_TRUE(status.available || path == nullptr) << status.detail;
  if (!status.available) GTEST_SKIP() << status.detail;
  void* entry = path != nullptr ? dlsym(dlopen(path, RTLD_NOW), "kvant_stand_in_machine") : nullptr;
  if (entry != nullptr) machine_ = reinterpret_cast<decltype(&kvant_stand_in_machine)>(entry)();
  if (machine_ != nullptr) *machine_ = {};
}

void CudaTest::TearDown() {
  if (machine_ == nullptr) return;
  EXPECT_EQ(machine_->live_objects, 0) << "something on the device was not freed";
  *machine_ = {};
}

void StandInTest::SetUp() {
  CudaTest::SetUp();
  if (machine_ == nullptr && !HasFailure()) GTEST_SKIP() << "it needs the stand-in";
}

ValueId DeviceCase::input(const QuantizedTensor& tensor) {
  inputs.push_back(tensor.codes());
  return graph.add_input(text("input", inputs.size()), tensor.codes().dtype(),
                         tensor.codes().shape().dims(), tensor.params());
}

ValueId DeviceCase::layer(const Layer& kind, const ValueIds& operands, const Encoding& encoding) {
  return graph.add_layer(kind, operands, encoding.dtype, encoding.quant);
}

DeviceCase& DeviceCase::output(ValueId id) {
  graph.add_output(text("output", graph.outputs.size()), id);
  return *this;
}

ValueId add_random_convolution(DeviceCase& sample, Random& random, ValueId x,
                               const Shape& weights) {
  QuantParams::Scales scales(weights[0]);
  for (float& scale : scales) scale = random.real(0.0002F, 0.001F);
  const ValueId filters =
      sample.constant({random.tensor(DType::int8, weights), QuantParams::per_axis(0, scales)});
  return sample.layer(Convolution{.window = {.padding = Window::Padding::same}, .groups = 0},
                      {x, filters}, random_encoding(random, DType::int8));
}

std::shared_ptr<const Model> matmul_model(std::int64_t rows, DType dtype) {
  Random random(1);
  DeviceCase sample;
  const Encoding encoding = random_encoding(random, dtype);
  const ValueIds operands = {
      sample.graph.add_input("x", dtype, {rows, 1000}, encoding.quant),
      sample.constant({Tensor(DType::int8, {1000, 1000}), QuantParams::per_tensor(1)})};
  return sample.output(sample.layer(MatMul{}, operands, encoding)).model();
}

bool auto_takes_gpu(const std::shared_ptr<const Model>& model) {
  return choose_backends({.backend = "auto"}, model->graph(), model->packed_weights())
             .front()
             ->name() == "cuda";
}

std::string placement(Runner& runner) {
  std::string places;
  for (const Node& node : runner.program().graph().nodes) {
    places += text(places.empty() ? "" : " ", node.backend == "cuda" ? "cuda" : "cpu");
  }
  return places;
}

::testing::AssertionResult same_outputs(const std::vector<QuantizedTensor>& actual,
                                        const std::vector<QuantizedTensor>& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (auto result = identical(actual.at(i), expected[i]); !result)
      return result << " in output " << i;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult matches_on_device(const DeviceCase& sample,
                                             std::string_view expected_placement) {
  const auto model = sample.model();
  Runner runner(model, {.backend = "cuda"});
  // Lowering drops a layer that changes nothing.
  if (!model->graph().nodes.empty() && placement(runner) != expected_placement) {
    return ::testing::AssertionFailure() << "the layers run on: " << placement(runner);
  }
  return same_outputs(runner.run_on(sample.inputs),
                      Runner(model, {.backend = "reference"}).run_on(sample.inputs));
}

::testing::AssertionResult matches_on_device(const Layer& layer,
                                             const std::vector<QuantizedTensor>& inputs,
                                             const Encoding& output) {
  DeviceCase sample;
  ValueIds operands;
  operands.reserve(inputs.size());
  for (const QuantizedTensor& input : inputs) operands.push_back(sample.input(input));
  return matches_on_device(sample.output(sample.layer(layer, operands, output)));
}

}  // namespace kvant::core::testing
