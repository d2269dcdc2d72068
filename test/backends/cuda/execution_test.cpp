#include <thread>

#include "layers/math/binary.h"
#include "layers/math/cumulative_sum.h"
#include "layers/nn/convolution.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "test/backends/cuda/cases.h"

namespace kvant::core::testing {
namespace {

using CudaExecution = CudaTest;
using CudaTraffic = StandInTest;

// Three convolutions with a residual sum, and a softmax.
DeviceCase small_network() {
  Random random(1);
  DeviceCase sample;
  const ValueId x = sample.input(random_reals(random, DType::int8, {1, 6, 6, 16}));
  const ValueId wide = add_random_convolution(sample, random, x, {48, 1, 1, 16});
  const ValueId filtered = add_random_convolution(sample, random, wide, {48, 3, 3, 1});
  const ValueId narrow = add_random_convolution(sample, random, filtered, {16, 1, 1, 48});
  const ValueId sum = sample.layer(Binary{}, {x, narrow}, random_encoding(random, DType::int8));
  return sample.output(sample.layer(Softmax{}, {sum}, {}));
}

// The module has no kernel for a cumulative sum.
ValueId add_host_layer(DeviceCase& sample, Random& random, ValueId x) {
  return sample.layer(CumulativeSum{}, {x}, random_encoding(random, DType::uint8));
}

TEST_F(CudaExecution, BranchesShareTheirCrossings) {
  Random random(1);
  DeviceCase sample;
  const ValueId x = sample.input(random_reals(random, DType::int8, {1, 4, 4, 8}));
  for (int branch = 0; branch < 3; ++branch) {
    const ValueId before = add_random_convolution(sample, random, x, {8, 1, 1, 8});
    sample.output(add_random_convolution(sample, random, add_host_layer(sample, random, before),
                                         {8, 3, 3, 8}));
  }
  EXPECT_TRUE(matches_on_device(sample, "cuda cpu cpu cpu cuda"));
}

TEST_F(CudaExecution, LightLayersBetweenHostLayersStayOnTheHost) {
  Random random(1);
  DeviceCase sample;
  const ValueId x = sample.input(random_reals(random, DType::int8, {1, 4, 4, 8}));
  const ValueId first = add_host_layer(sample, random, sample.layer(Softmax{}, {x}, {}));
  const ValueId y = add_random_convolution(sample, random, first, {8, 1, 1, 8});
  sample.output(sample.layer(Softmax{}, {add_host_layer(sample, random, y)}, {}));
  EXPECT_TRUE(matches_on_device(sample, "cpu cpu cuda cpu cpu"));
}

TEST_F(CudaExecution, ViewsOfInputsAndOutputsAreOutputsOfTheirOwn) {
  DeviceCase sample = small_network();
  const ValueId y = sample.graph.outputs[0].value;
  sample.output(sample.layer(Reshape{.dims = {-1}}, {y}, {}))
      .output(sample.layer(Reshape{.dims = {2, -1}}, {y}, {}));
  EXPECT_TRUE(matches_on_device(sample));
}

TEST_F(CudaExecution, OnlyTheBranchThatIsTakenRuns) {
  Random random(1);
  DeviceCase sample;
  const ValueId x = sample.input(random_reals(random, DType::int8, {1, 4, 4, 8}));
  const ValueId condition = sample.input(Tensor(DType::boolean, {}));
  const ValueId shared = add_random_convolution(sample, random, x, {8, 1, 1, 8});
  const auto convolved = [&] {
    const ValueId y = add_random_convolution(sample, random, shared, {8, 3, 3, 8});
    sample.graph[y].quant = sample.graph[shared].quant;
    return y;
  };
  sample.output(add_if(sample.graph, condition, convolved, [&] { return shared; }));
  for (const std::int64_t taken : {0, 1}) {
    sample.inputs[1] = Tensor::of_ints(DType::boolean, {}, {taken});
    if (machine_ != nullptr) machine_->graph_launches = 0;
    EXPECT_TRUE(matches_on_device(sample, "cuda cpu"));
    EXPECT_TRUE(machine_ == nullptr || machine_->graph_launches == 1 + taken);
  }
}

TEST_F(CudaExecution, StateIsCarriedBetweenRuns) {
  Random random(1);
  DeviceCase sample;
  const ValueId x = sample.input(random.tensor(DType::float32, {9}));
  const ValueId sum =
      sample.layer(Binary{}, {x, sample.graph.add_state(Tensor(DType::float32, {9}))}, {});
  sample.graph.states[0].next = sum;
  Runner device(sample.output(sum).model(), {.backend = "cuda"});
  Runner reference(sample.model(), {.backend = "reference"});
  for (int run = 0; run < 3; ++run)
    EXPECT_TRUE(same_outputs(device.run_on(sample.inputs), reference.run_on(sample.inputs)));
}

TEST_F(CudaExecution, EntriesShareAVariableAndOneDevice) {
  Random random(1);
  const Tensor first = random.tensor(DType::float32, {9});
  EntryGraphs entries;
  for (const BinaryOp op : {BinaryOp::add, BinaryOp::multiply}) {
    Graph& graph = entries.emplace_back().graph;
    const ValueIds operands = {graph.add_input("x", DType::float32, {9}), graph.add_state(first)};
    graph.states[0].variable = 0;
    graph.states[0].next = graph.add_layer(Binary{op}, operands, DType::float32);
    graph.add_output("y", graph.states[0].next);
  }
  const auto model = std::make_shared<const Model>(entries);
  Runner device(model, {.backend = "cuda"});
  Runner reference(model, {.backend = "reference"});
  const std::vector<Tensor> inputs = {random.tensor(DType::float32, {9})};
  EXPECT_TRUE(same_outputs(device.run_on(inputs), reference.run_on(inputs)));
  Runner other_device = device.for_entry(1);
  Runner other_reference = reference.for_entry(1);
  EXPECT_EQ(other_device.program().graph().nodes[0].backend, "cuda");
  for (int run = 0; run < 3; ++run) {
    EXPECT_TRUE(same_outputs(other_device.run_on(inputs), other_reference.run_on(inputs)));
    EXPECT_TRUE(same_outputs(device.run_on(inputs), reference.run_on(inputs)));
  }
}

TEST_F(CudaExecution, BoundMemoryIsUsedUntilItIsUnbound) {
  const DeviceCase sample = small_network();
  const Tensor expected = run_graph(sample.graph, sample.inputs)[0].codes();
  Runner runner(sample.model(), {.backend = "cuda"});
  runner.run();

  // The input starts at an odd address.
  const Bytes& x = sample.inputs[0].bytes();
  const Bytes input = Bytes::allocate(static_cast<std::int64_t>(x.size() + 1 + read_slack));
  std::memcpy(input.data() + 1, x.data(), x.size());
  const Tensor output(expected.dtype(), expected.shape());
  runner.bind_input(0, input.data() + 1, input.size() - 1);
  runner.bind_output(0, output.data(), output.bytes().size() + read_slack);
  runner.run();
  EXPECT_TRUE(identical(output, expected));

  runner.bind_input(0, nullptr, 0);
  runner.bind_output(0, nullptr, 0);
  EXPECT_TRUE(identical(runner.run_on(sample.inputs)[0], expected));
}

TEST_F(CudaExecution, RunnersOnSeveralThreadsShareAModel) {
  const DeviceCase sample = small_network();
  const auto model = sample.model();
  const auto expected = run_graph(sample.graph, sample.inputs);
  const auto work = [&] {
    Runner runner(model, {.backend = "cuda"});
    for (int run = 0; run < 5; ++run)
      EXPECT_TRUE(same_outputs(runner.run_on(sample.inputs), expected));
  };
  std::thread other(work);
  work();
  other.join();
}

TEST_F(CudaTraffic, AJetsonRunIsOneLaunchAndNoCopy) {
  const DeviceCase sample = small_network();
  Runner runner(sample.model(), {.backend = "cuda"});
  machine_->bytes_to_device = 0;
  EXPECT_TRUE(same_outputs(runner.run_on(sample.inputs), run_graph(sample.graph, sample.inputs)));
  EXPECT_EQ(machine_->graph_launches, 1);
  EXPECT_EQ(machine_->bytes_to_device + machine_->bytes_to_host, 0);
}

TEST_F(CudaTraffic, ADiscreteGpuCopiesOnlyInputsAndOutputs) {
  machine_->integrated = false;
  const DeviceCase sample = small_network();
  Runner runner(sample.model(), {.backend = "cuda"});
  machine_->bytes_to_device = 0;
  EXPECT_TRUE(same_outputs(runner.run_on(sample.inputs), run_graph(sample.graph, sample.inputs)));
  EXPECT_EQ(machine_->graph_launches, 1);
  EXPECT_EQ(machine_->bytes_to_device, runner.input_type(0).bytes());
  EXPECT_EQ(machine_->bytes_to_host, runner.output_type(0).bytes());
}

TEST_F(CudaTraffic, WeightsAreUploadedOnceForAllRunnersAndShapes) {
  Random random(1);
  DeviceCase sample;
  const Shape weights = {64, 3, 3, 64};
  const ValueId x = sample.graph.add_input("x", DType::int8, {1, dynamic_size, 4, 64},
                                           random.activation(DType::int8));
  const auto model = sample.output(add_random_convolution(sample, random, x, weights)).model();
  Runner first(model, {.backend = "cuda"});
  Runner second(model, {.backend = "cuda"});
  for (const std::int64_t height : {1, 3, 9}) {
    const std::vector inputs = {random.tensor(DType::int8, {1, height, 4, 64})};
    const auto expected = run_graph(sample.graph, inputs);
    EXPECT_TRUE(same_outputs(first.run_on(inputs), expected));
    EXPECT_TRUE(same_outputs(second.run_on(inputs), expected));
    // Four rows take no tensor cores, and so have a layout of their own.
    EXPECT_EQ(machine_->bytes_to_device / weights.count(), height == 1 ? 1 : 2);
  }
}

TEST_F(CudaTraffic, TheHostKeepsItsOwnChoiceOfDevice) {
  machine_->devices = 2;
  const DeviceCase sample = small_network();
  Runner runner(sample.model(), {.backend = "cuda"});
  machine_->selected_device = 1;
  runner.run();
  EXPECT_EQ(machine_->selected_device, 1);
}

}  // namespace
}  // namespace kvant::core::testing
