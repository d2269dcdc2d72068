#include <thread>

#include "layers/math/binary.h"
#include "layers/math/cumulative_sum.h"
#include "layers/nn/convolution.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "runtime/device_frames.h"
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

TEST_F(CudaTraffic, ARunIsOneLaunchAndCopiesOnlyInputsAndOutputs) {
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

// Gives what a run with all inputs and outputs in device memory leaves there.
std::vector<QuantizedTensor> run_on_device(Runner& runner, const DeviceCase& sample,
                                           std::size_t slack, const std::function<void()>& run) {
  const DeviceMemory& device = runner.device();
  const Bytes& x = sample.inputs[0].bytes();
  const TensorType type = runner.output_type(0);
  const Bytes input = device.allocate_buffer(std::ssize(x.span()));
  const Bytes output = device.allocate_buffer(static_cast<std::int64_t>(type.bytes()));
  device.copy(input.data(), x.data(), x.size());
  runner.bind_input(0, input.data(), input.size() + slack, true);
  runner.bind_output(0, output.data(), output.size() + slack, true);
  run();
  runner.unbind_all();
  const Tensor result(type.dtype, type.shape);
  device.copy(result.data(), output.data(), output.size());
  return {{result, type.quant}};
}

TEST_F(CudaTraffic, DeviceBuffersAreNotCopied) {
  const DeviceCase sample = small_network();
  Runner runner(sample.model(), {.backend = "cuda"});
  const auto outputs = run_on_device(runner, sample, read_slack, [&] {
    machine_->bytes_to_device = 0;
    runner.run();
    EXPECT_EQ(machine_->bytes_to_device + machine_->bytes_to_host, 0);
  });
  EXPECT_TRUE(same_outputs(outputs, run_graph(sample.graph, sample.inputs)));
}

TEST_F(CudaExecution, DeviceBuffersReachLayersOnTheHostToo) {
  Random random(1);
  DeviceCase sample;
  const ValueId x = sample.input(random_reals(random, DType::int8, {1, 4, 4, 8}));
  const ValueId y =
      add_random_convolution(sample, random, add_host_layer(sample, random, x), {8, 1, 1, 8});
  sample.output(add_host_layer(sample, random, y));
  for (const DeviceCase& one : {sample, small_network()}) {
    Runner runner(one.model(), {.backend = "cuda"});
    for (const std::size_t slack : {std::size_t{0}, std::size_t{read_slack}}) {
      EXPECT_TRUE(same_outputs(run_on_device(runner, one, slack, [&] { runner.run(); }),
                               run_graph(one.graph, one.inputs)));
    }
  }
}

TEST_F(CudaExecution, ADeviceBufferMustBeOne) {
  Runner runner(small_network().model(), {.backend = "cuda"});
  const Bytes on_host = Bytes::allocate(1024);
  const Bytes on_device = runner.device().allocate_buffer(1024);
  EXPECT_TRUE(
      fails_with([&] { runner.bind_input(0, on_host.data(), 1024, true); }, "not in the memory"));
  EXPECT_TRUE(
      fails_with([&] { runner.bind_input(0, on_device.data() + 4, 1000, true); }, "aligned to 16"));
  Runner other(small_network().model(), {.backend = "cpu"});
  EXPECT_TRUE(fails_with([&] { other.bind_input(0, on_device.data(), 1024, true); },
                         "needs the backend cuda"));
}

TEST_F(CudaExecution, FramesGiveTheCpusBytes) {
  const Runner runner(small_network().model(), {.backend = "cuda"});
  const DeviceMemory& device = runner.device();
  Random random(1);
  const Tensor pixels = random.tensor(DType::uint8, {40 * 200});
  const Bytes moved = device.allocate_buffer(pixels.count());
  device.copy(moved.data(), pixels.data(), moved.size());
  for (int round = 0; round < 200; ++round) {
    const auto number = [&](int lowest, int highest) {
      return static_cast<int>(random.integer(lowest, highest));
    };
    Frame frame{static_cast<PixelFormat>(round % 10),
                static_cast<ColorSpace>(number(0, 3)),
                2 * number(1, 20),
                number(1, 24),
                {{{pixels.data<std::uint8_t>(), moved.size(), 164}}}};
    const FrameOptions options{.fit = static_cast<Fit>(number(0, 2)),
                               .mean = {3, 120, 9},
                               .deviation = {50, 60, 7},
                               .padding = 114,
                               .bgr = random.flip(),
                               .batch_index = 1};
    const std::int64_t channels = random.pick({1, 3, 3});
    const Encoding encoding = random_encoding(
        random,
        random.pick({DType::float32, DType::float16, DType::int8, DType::uint8, DType::int16}));
    const TensorType type{encoding.dtype,
                          random.flip() ? Shape{2, 9, 13, channels} : Shape{2, channels, 11, 7},
                          encoding.quant};
    const Tensor expected(type.dtype, type.shape);
    const Tensor actual(type.dtype, type.shape);
    write_frame(frame, options, type, expected.data());
    const bool is_frame_on_device = round % 3 != 0;
    if (is_frame_on_device) frame.planes[0].data = moved.as<std::uint8_t>();
    const Bytes target =
        round % 3 != 1 ? device.allocate_buffer(static_cast<std::int64_t>(type.bytes())) : Bytes();
    resample_with_device(device, plan_frame(frame, options, type, actual.data()),
                         is_frame_on_device, actual.data(),
                         target.size() > 0 ? target.data() : nullptr);
    device.copy(actual.data(), target.data(), target.size());
    ASSERT_TRUE(identical(actual, expected)) << round;
  }
}

}  // namespace
}  // namespace kvant::core::testing
