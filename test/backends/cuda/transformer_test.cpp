#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "layers/shape/transpose.h"
#include "runtime/load.h"
#include "serialization/enabled_formats.h"
#include "test/backends/cuda/cases.h"

namespace kvant::core::testing {
namespace {

using CudaTransformers = CudaTest;

// One block of an encoder with four heads, as the scheme `dynamic` leaves it.
Graph encoder(GemmOptions::Dynamic dynamic) {
  Random random(1);
  DeviceCase net;
  const auto dense = [&](ValueId x, std::int64_t depth, std::int64_t columns) {
    const ValueId weights = net.constant({random.tensor(DType::int8, {depth, columns}),
                                          QuantParams::per_axis(1, std::vector(columns, 0.002F))});
    return net.layer(MatMul{.options = {.dynamic = dynamic}},
                     {x, weights, net.constant(random.tensor(DType::float32, {columns}))}, {});
  };
  const ValueId x = net.graph.add_input("x", DType::float32, {1, dynamic_size, 96});
  const auto heads = [&](const Ints& order) {
    const ValueId split = net.layer(Reshape{.dims = {1, -1, 4, 24}}, {dense(x, 96, 96)}, {});
    return net.layer(Transpose{order}, {split}, {});
  };
  ValueId y = net.layer(MatMul{}, {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}, {});
  y = net.layer(MatMul{}, {net.layer(Softmax{}, {y}, {}), heads({0, 2, 1, 3})}, {});
  y = net.layer(Reshape{.dims = {1, -1, 96}}, {net.layer(Transpose{{0, 2, 1, 3}}, {y}, {})}, {});
  y = net.layer(Normalization{}, {net.layer(Binary{}, {x, dense(y, 96, 96)}, {})}, {});
  y = dense(net.layer(Unary{{UnaryOp::gelu}}, {dense(y, 96, 200)}, {}), 200, 96);
  return net.output(y).graph;
}

TEST_F(CudaTransformers, ADynamicEncoderIsOneTurnAtEveryLength) {
  for (const auto dynamic : {GemmOptions::Dynamic::per_row, GemmOptions::Dynamic::per_tensor}) {
    const Graph graph = encoder(dynamic);
    Runner runner(std::make_shared<const Model>(graph), {.backend = "cuda"});
    for (const std::int64_t tokens : {7, 1, 70, 7}) {
      const std::vector inputs = {Random(tokens).tensor(DType::float32, {1, tokens, 96})};
      EXPECT_TRUE(same_outputs(runner.run_on(inputs), run_graph(graph, inputs))) << tokens;
      EXPECT_EQ(placement(runner), "cuda");
    }
  }
}

#ifdef KVANT_WITH_GGUF
// The programs may have been carried to another machine, with a copy of the file.
std::string chat_model_path() {
  const char* given = secure_getenv("KVANT_CHAT_MODEL");
  return given != nullptr ? given : KVANT_SOURCE_FOLDER "/test/generation/chat.gguf";
}

TEST_F(CudaTransformers, ANewTokenIsOneLaunchAndTheCacheStaysOnTheDevice) {
  const auto model = load_model(chat_model_path());
  const std::size_t entry = model->find_entry("step");
  Runner runner(model, {.backend = "cuda"}, entry);
  Runner reference(model, {.backend = "reference"}, entry);
  Ints dims = model->graph(entry).inputs[2].dims;
  dims[0] = 256;
  Tensor cache(DType::float16, dims);
  const Bytes on_device = runner.device().allocate_buffer(std::ssize(cache.bytes().span()));
  const auto step = [&](const Ints& tokens, std::int64_t position) {
    std::vector inputs = {Tensor::of_ints(DType::int64, {1, std::ssize(tokens)}, tokens),
                          Tensor::of_ints(DType::int64, {1}, {position}), cache};
    if (runner.resize({inputs[0].shape(), {1}, dims})) {
      runner.bind_input(2, on_device.data(), on_device.size() + read_slack, true);
      runner.bind_output(1, on_device.data(), on_device.size() + read_slack, true);
    }
    for (const int i : {0, 1})
      std::memcpy(runner.input_data(i), inputs[i].data(), inputs[i].bytes().size());
    runner.run();
    const auto expected = reference.run_on(inputs);
    cache = expected[1].codes();
    EXPECT_EQ(std::memcmp(runner.output_data(0), expected[0].codes().data(),
                          runner.output_type(0).bytes()),
              0);
  };
  step(Ints(31, 5), 0);
  step({9}, 31);
  const stand_in::Machine before = machine_ != nullptr ? *machine_ : stand_in::Machine{};
  step({200}, 32);
  if (machine_ != nullptr) {
    EXPECT_EQ(machine_->graph_launches, before.graph_launches + 1);
    EXPECT_EQ(machine_->kernels.size(), before.kernels.size());
    EXPECT_LT(machine_->bytes_to_device - before.bytes_to_device, 256);
    EXPECT_EQ(machine_->bytes_to_host - before.bytes_to_host, runner.output_type(0).bytes() + 4);
  }
  EXPECT_TRUE(fails_with([&] { step({1}, 256 * 32); }, "do not fit"));
  step({3}, 33);
  const Tensor kept(DType::float16, dims);
  runner.device().copy(kept.data(), on_device.data(), on_device.size());
  EXPECT_TRUE(identical(kept, cache));
}
#endif

}  // namespace
}  // namespace kvant::core::testing
