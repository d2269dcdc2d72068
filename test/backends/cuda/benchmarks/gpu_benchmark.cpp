// Times the cuda backend beside the CPU's.
//
//   gpu_benchmark [MODEL...]    each model and each of its layers; with none, a network of its own
//   gpu_benchmark --matmul N    prints the milliseconds of one int8 matmul of N by N by N
//   gpu_benchmark --write-gguf FILE   writes random Q4_0 weights in the shapes of SmolLM2-135M

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>

#include "layers/math/binary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/nn/softmax.h"
#include "runtime/load.h"
#include "test/backends/cuda/cases.h"
#include "test/support/gguf_writer.h"

namespace kvant::core::testing {
namespace {

// The median of at least 5 runs and a tenth of a second, after one to warm up.
double median_milliseconds(const std::shared_ptr<const Model>& model, const char* backend) {
  Runner runner(model, {.backend = backend});
  Random random(1);
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < model->graph().inputs.size(); ++i) {
    const TensorType& type = runner.input_type(i);
    // Plain integers may be indexes.
    inputs.push_back(type.is_real() ? random.tensor(type.dtype, type.shape)
                                    : Tensor(type.dtype, type.shape));
  }
  runner.run_on(inputs);
  std::vector<double> times;
  for (double total = 0; times.size() < 5 || total < 100; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    runner.run();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void print_times(const std::string& label, const std::shared_ptr<const Model>& model) {
  const double gpu = median_milliseconds(model, "cuda");
  const double cpu = median_milliseconds(model, "cpu");
  std::printf("%10.3f %10.3f %7.2fx  %s\n", gpu, cpu, cpu / gpu, label.c_str());
}

std::shared_ptr<const Model> model_of_layer(const Graph& graph, const Node& node) {
  DeviceCase alone;
  ValueIds inputs;
  for (const ValueId id : node.inputs) {
    if (id == no_value) {
      inputs.push_back(no_value);
    } else if (const Value& value = graph[id]; value.constant) {
      inputs.push_back(alone.constant(graph.constant(id)));
    } else {
      inputs.push_back(alone.input({Tensor(value.dtype, value.shape), value.quant}));
    }
  }
  ValueIds outputs;
  for (const ValueId id : node.outputs) {
    outputs.push_back(alone.graph.add_value(graph[id].dtype, graph[id].quant));
    alone.output(outputs.back());
  }
  alone.graph.add_node(node.layer, inputs, outputs);
  return alone.model();
}

void print_model(const std::string& name, const std::shared_ptr<const Model>& model) {
  std::printf("\n%10s %10s %8s\n", "cuda ms", "cpu ms", "gain");
  print_times(printable(name), model);
  // The reference backend leaves the layers as they are.
  Runner shaped(model, {.backend = "reference"});
  const Graph& graph = shaped.program().graph();
  for (const Node& node : graph.nodes) {
    if (node.layer.role() == Role::view) continue;
    print_times(text("  ", node.layer.name(), " to ", graph[node.outputs[0]].shape),
                model_of_layer(graph, node));
  }
}

std::shared_ptr<const Model> typical_network() {
  Random random(1);
  DeviceCase sample;
  const auto codes = [&] { return random_encoding(random, DType::int8); };
  ValueId x = sample.input(random_reals(random, DType::int8, {1, 112, 112, 3}));
  x = add_random_convolution(sample, random, x, {64, 3, 3, 3});
  x = sample.layer(Pooling{.window = {.size = {2, 2}, .strides = {2, 2}}}, {x}, codes());
  ValueId y = x;
  for (const Shape& weights :
       {Shape{64, 3, 3, 64}, Shape{384, 1, 1, 64}, Shape{384, 3, 3, 1}, Shape{64, 1, 1, 384}}) {
    y = add_random_convolution(sample, random, y, weights);
  }
  return sample.output(sample.layer(Softmax{}, {sample.layer(Binary{}, {x, y}, codes())}, codes()))
      .model();
}

// Chains of two lengths differ by matmuls alone, without the launch and the copies.
double matmul_milliseconds(std::int64_t size) {
  const auto chain = [&](int length) {
    Random random(1);
    DeviceCase sample;
    ValueId x = sample.input(random_reals(random, DType::int8, {size, size}));
    const ValueId weights =
        sample.constant({random.tensor(DType::int8, {size, size}),
                         QuantParams::per_tensor(1 / (64 * math::sqrt(static_cast<float>(size))))});
    for (int i = 0; i < length; ++i) {
      x = sample.layer(MatMul{.transpose_right = true}, {x, weights},
                       random_encoding(random, DType::int8));
    }
    return median_milliseconds(sample.output(x).model(), "cuda");
  };
  return (chain(18) - chain(2)) / 16;
}

void run_benchmarks(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "--matmul") {
    std::printf("%.5f\n", matmul_milliseconds(std::stoi(words[1])));
    return;
  }
  if (words.size() == 2 && words[0] == "--write-gguf") {
    const GgufWriter model = random_language_model({.width = 576,
                                                    .blocks = 30,
                                                    .vocabulary = 49152,
                                                    .heads = 9,
                                                    .key_heads = 3,
                                                    .hidden_width = 1536});
    if (!(std::ofstream(words[1]) << model.bytes() << std::flush))
      throw std::runtime_error("cannot write " + words[1]);
    return;
  }
  if (words.empty()) print_model("a typical network", typical_network());
  for (const std::string& path : words) print_model(path, load_model(path));
}

}  // namespace
}  // namespace kvant::core::testing

int main(int count, char** words) {
  try {
    kvant::core::testing::run_benchmarks({words + 1, words + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_benchmark: %s\n", error.what());
    return 1;
  }
  return 0;
}
