// Times one layer at a time on one thread, for each instruction set that this processor has.
// `of_peak` is the fastest run's rate over that of the set's bare multiply instructions.
#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdio>
#include <random>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/peak.h"
#include "image/frame.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/nn/softmax.h"
#include "runtime/runner.h"

namespace kvant::core {
namespace {

// Every operand but constant weights is an input with one encoding: 8-bit codes, or floats.
struct Workload {
  std::string name;
  Layer layer;
  std::vector<Shape> inputs;
  std::optional<QuantizedTensor> weights;
  bool on_floats = false;
  bool on_noise = false;  // all codes are equally likely: the worst case for the saturation check
};

Tensor varied_bytes(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  for (std::size_t i = 0; i < tensor.bytes().size(); ++i)
    tensor.data<std::uint8_t>()[i] = static_cast<std::uint8_t>(i * 2654435761U >> 13);
  return tensor;
}

// Bell-shaped around the code 100, like the activations inside a network.
Tensor activation_codes(const Shape& shape) {
  Tensor tensor(DType::uint8, shape);
  std::mt19937 random(1);
  std::binomial_distribution<int> bell(1600);
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    tensor.data<std::uint8_t>()[i] = static_cast<std::uint8_t>(clamped(bell(random) - 700, 0, 255));
  return tensor;
}

QuantizedTensor int8_weights(const Shape& shape) {
  return {varied_bytes(DType::int8, shape), QuantParams::per_tensor(1e-4F)};
}

Workload convolution_workload(const char* kind, std::int64_t side, std::int64_t channels,
                              const Shape& weights, std::int64_t stride = 1) {
  return {text(kind, "_", weights[1], "x", weights[2], "_s", stride, "_", side, "x", side, "x",
               channels, "_to_", weights[0]),
          Convolution{{.strides = {stride, stride}, .padding = Window::Padding::same}, 0},
          {{1, side, side, channels}},
          int8_weights(weights)};
}

std::vector<Workload> workloads() {
  const QuantizedTensor nibbles(varied_bytes(DType::int4, {2048, 2048}),
                                QuantParams::per_block(1, 32, std::vector(2048 * 64, 0.01F)));
  Workload noisy = convolution_workload("noise", 14, 1024, {256, 1, 1, 1024});
  noisy.on_noise = true;
  return {
      noisy,
      convolution_workload("conv", 56, 128, {128, 3, 3, 128}, 2),
      convolution_workload("conv", 56, 64, {64, 3, 3, 64}),
      convolution_workload("conv", 28, 128, {128, 3, 3, 128}),
      convolution_workload("conv", 14, 256, {256, 3, 3, 256}),
      convolution_workload("conv", 14, 1024, {256, 1, 1, 1024}),
      convolution_workload("conv", 56, 24, {144, 1, 1, 24}),
      convolution_workload("conv", 224, 3, {32, 3, 3, 3}, 2),
      convolution_workload("depthwise", 56, 144, {144, 3, 3, 1}),
      convolution_workload("depthwise", 56, 144, {144, 3, 3, 1}, 2),
      convolution_workload("depthwise", 20, 240, {240, 5, 5, 1}),
      {"matvec_1280_to_1000", MatMul{false, true}, {{1, 1280}}, int8_weights({1000, 1280})},
      {"matvec_int4_2048_to_2048", MatMul{false, true}, {{1, 2048}}, nibbles, true},
      {"attention_12x128x32", MatMul{false, true}, {{12, 128, 32}, {12, 128, 32}}},
      {"add_65536", Binary{}, {{65536}, {65536}}},
      {"table_65536", Unary{{UnaryOp::leaky_relu, 0.1F}}, {{65536}}},
      {"max_pool_3x3_s2_112x112x64",
       Pooling{.window = {.size = {3, 3}, .strides = {2, 2}}},
       {{1, 112, 112, 64}}},
      {"softmax_float_512x128", Softmax{}, {{512, 128}}, {}, true},
      {"gelu_float_65536", Unary{{UnaryOp::gelu}}, {{65536}}, {}, true},
  };
}

void time_workload(benchmark::State& state, const Workload& workload, const std::string& isa) {
  const DType dtype = workload.on_floats ? DType::float32 : DType::uint8;
  const QuantParams quant =
      workload.on_floats ? QuantParams() : QuantParams::per_tensor(0.02F, 100);
  Graph graph;
  ValueIds sources;
  std::vector<Tensor> inputs;
  for (const Shape& shape : workload.inputs) {
    sources.push_back(graph.add_input(text("x", sources.size()), dtype, shape.dims(), quant));
    const Tensor codes =
        workload.on_noise ? varied_bytes(DType::uint8, shape) : activation_codes(shape);
    inputs.push_back(workload.on_floats ? dequantize({codes, QuantParams::per_tensor(0.02F, 100)})
                                        : codes);
  }
  if (workload.weights) sources.push_back(graph.add_constant(*workload.weights));
  graph.add_output("y", graph.add_layer(workload.layer, sources, dtype, quant));
  const auto model = std::make_shared<const Model>(graph);
  Runner runner(model, Settings{.backend = "cpu", .isa = isa, .threads = 1});
  runner.run_on(inputs);

  const Node& node = model->graph().nodes[0];
  const auto products =
      static_cast<double>(node.layer.multiply_accumulates(model->graph().operands(node)));
  const bool has_peak = products > 0 && !workload.on_floats;
  const double peak = has_peak ? cpu::measure_integer_peak(cpu::micro_kernels(isa)) : 0;
  // The peak is the fastest of several tries, so the rate is too.
  std::chrono::duration<double> fastest{infinity};
  for ([[maybe_unused]] auto iteration : state) {
    const auto start = std::chrono::steady_clock::now();
    runner.run();
    fastest =
        std::min<std::chrono::duration<double>>(fastest, std::chrono::steady_clock::now() - start);
  }
  const double rate = products / fastest.count();
  if (products > 0) state.counters["GMAC/s"] = rate / 1e9;
  if (has_peak) state.counters["of_peak"] = rate / peak;
}

// Takes turns between some frames; a camera's next one is seldom still in cache.
void time_nv12_frame(benchmark::State& state) {
  constexpr std::int64_t frame_bytes = 1920 * 1080 * 3 / 2;
  const Tensor frames = varied_bytes(DType::uint8, {state.range(0), frame_bytes});
  const TensorType type{DType::uint8, {1, 224, 224, 3}, QuantParams::per_tensor(1.0F / 128, 128)};
  const Tensor input(type.dtype, type.shape);
  std::int64_t index = 0;
  for ([[maybe_unused]] auto iteration : state) {
    const Plane pixels{frames.data<std::uint8_t>() + index++ % state.range(0) * frame_bytes,
                       frame_bytes};
    write_frame({PixelFormat::nv12, ColorSpace::bt601_limited, 1920, 1080, {pixels}}, {}, type,
                input.data());
  }
}

}  // namespace
}  // namespace kvant::core

int main(int argc, char** argv) try {
  using namespace kvant::core;
  for (const std::string& isa : cpu::available_instruction_sets()) {
    for (const Workload& workload : workloads()) {
      benchmark::RegisterBenchmark(text(isa, "/", workload.name).c_str(), time_workload, workload,
                                   isa)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RegisterBenchmark("frame/nv12_1080p_to_224", time_nv12_frame)
      ->ArgName("frames")
      ->Arg(1)
      ->Arg(64)
      ->Unit(benchmark::kMicrosecond);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
