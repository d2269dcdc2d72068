#include "runtime/gpu_check.h"

#include <cstring>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/float_mode.h"
#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/attention.h"
#include "layers/nn/block_matmul.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/paged_attention.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/fake_quantize.h"
#include "layers/shape/transpose.h"
#include "runtime/device_frames.h"
#include "runtime/model.h"
#include "runtime/program.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

using TensorTypes = std::initializer_list<TensorType>;

// Sizes are odd where they may be, so that kernels meet the edges of their tiles.
class KernelCheck {
 public:
  explicit KernelCheck(std::unique_ptr<Backend> gpu) {
    with_gpu_.push_back(std::move(gpu));
    for (Backends* backends : {&with_gpu_, &without_gpu_}) {
      backends->push_back(std::make_unique<CpuBackend>(BackendOptions{.threads = 1}));
      backends->push_back(std::make_unique<ReferenceBackend>());
    }
  }

  void try_tiled_products() {
    compare(padded(), {int8s({1, 7, 9, 16})}, {int8s({24, 3, 3, 16})}, {int8s({}, 0.37F)});
    compare(padded(), {uint8s({1, 7, 9, 20})}, {uint8s({41, 3, 3, 20})}, {floats()});
    compare(MatMul{}, {int8s({121, 201})}, {int8s({201, 123})}, {floats()});
    const TensorType symmetric{DType::int8, {265, 200}, QuantParams::per_tensor(0.01F)};
    compare(MatMul{}, {uint8s({67, 265})}, {symmetric}, {int8s({}, 0.37F)});
  }

  void try_other_products() {
    compare(padded(), {int8s({1, 7, 9, 3})}, {int8s({9, 3, 3, 3})}, {floats()});
    compare(MatMul{}, {uint8s({2, 201})}, {int8s({201, 11})}, {floats()});
    compare(MatMul{}, {int8s({2, 5, 21}), uint8s({2, 21, 7})}, {}, {floats()});
    compare(padded(), {int8s({1, 7, 9, 10})}, {int8s({10, 3, 3, 1})}, {int8s({}, 0.1F)});
    for (const int size : {3, 5})
      compare(padded(), {uint8s({1, 7, 9, 12})}, {int8s({12, size, size, 1})}, {floats()});
    compare(padded(), {floats({1, 7, 9, 3})}, {floats({5, 3, 3, 3})}, {floats()});
  }

  void try_elementwise_layers() {
    const TensorType by_row{DType::int8, {}, QuantParams::per_axis(0, {0.02F, 0.03F, 0.05F})};
    compare(Unary{{UnaryOp::tanh}}, {floats(box_)}, {}, {floats()});
    compare(Lookup{}, {int8s(box_)}, {int8s({256})}, {int8s({})});
    compare(Convert{}, {floats(box_)}, {}, {by_row});
    compare(Binary{BinaryOp::add}, {int8s(box_), uint8s({37})}, {}, {int8s({}, 0.03F)});
    compare(Binary{BinaryOp::divide}, {floats(box_), floats({5, 1})}, {}, {floats()});
    compare(Transpose{{2, 0, 1}}, {floats(box_)}, {}, {floats()});
  }

  void try_reductions() {
    const Reduce mean{.kind = Reduce::Kind::mean, .axes = {2}};
    const FakeQuantizeGradients gradients{{.min = {-1}, .max = {1.5F}}};
    compare(Softmax{}, {floats(box_)}, {}, {floats()});
    compare(Normalization{}, {floats(box_)}, {floats({37}), floats({37})}, {floats()});
    compare(mean, {floats(box_)}, {}, {floats()});
    compare(mean, {int8s(box_)}, {}, {int8s({}, 0.005F)});
    compare(ArgExtreme{}, {floats(box_)}, {}, {{DType::int32}});
    compare(gradients, {floats(box_), floats(box_)}, {}, {floats(), floats(), floats()});
  }

  void try_sampling_layers() {
    const Pooling average{.kind = Pooling::Kind::average,
                          .window = {.size = {3, 3}, .padding = Window::Padding::same}};
    const Resize linear{.mode = Resize::Mode::linear, .sizes = {1, 11, 13, 5}};
    compare(average, {int8s({1, 7, 9, 5})}, {}, {int8s({}, 0.01F)});
    compare(linear, {floats({1, 7, 9, 5})}, {}, {floats()});
  }

  void try_attention() {
    // A score's last bit seldom reaches the result, unless it has one rival of about its size.
    for (const int width : {3, 5, 7, 9}) {
      const TensorType pair = floats({1, 1, 2, width});
      compare(Attention{}, {floats({1, 3, 5, width}), pair, pair}, {}, {floats()});
    }
    const TensorType keys = floats({1, 1, 37, 6});
    compare(Attention{.causal = true}, {floats({1, 3, 37, 6}), keys, keys}, {}, {floats()});
    compare(RotaryEmbedding{}, {floats(box_), floats({5, 9}), floats({5, 9})}, {}, {floats()});
  }

  void try_float_inputs() {
    compare(MatMul{}, {floats({67, 19})}, {floats({19, 69})}, {floats()});
    compare(MatMul{.options = {.dynamic = GemmOptions::Dynamic::per_row}}, {floats({9, 37})},
            {int8s({37, 11})}, {floats()});
    for (const DType dtype : {DType::int4, DType::int8}) {
      const TensorType blocks{
          dtype, {35, 288}, QuantParams::per_block(1, 32, std::vector(35 * 9, 0.25F))};
      for (const int rows : {1, 19})
        compare(BlockMatMul{}, {floats({rows, 288})}, {blocks}, {floats()});
    }
  }

  void try_pages() {
    const TensorType position{DType::int64, {1}};
    for (const int width : {3, 5, 7, 9}) {
      const TensorType cache{DType::float16,
                             {2, 2, PageLayout{2, width}.rows(), PageLayout::tokens}};
      const TensorType heads = floats({3, 2, width});
      compare(AppendPages{}, {cache, heads, heads, position}, {}, {{DType::float16}});
      compare(PagedAttention{}, {floats({3, 4, width}), cache, position}, {}, {floats()});
    }
  }

  void try_frames() {
    const DeviceMemory& device = *with_gpu_.front()->device_memory();
    const Tensor pixels = noise(uint8s({30, 22}));
    const Bytes moved = device.allocate_buffer(pixels.count());
    device.copy(moved.data(), pixels.data(), moved.size());
    const TensorType type = floats({1, 9, 7, 3});
    const auto plan = [&](const void* start, const Tensor& target) {
      const Frame frame{PixelFormat::nv12,
                        {},
                        22,
                        20,
                        {{{static_cast<const std::uint8_t*>(start), moved.size()}}}};
      return plan_frame(frame, {}, type, target.data());
    };
    const Tensor expected(type.dtype, type.shape);
    const Tensor actual(type.dtype, type.shape);
    resample(plan(pixels.data(), expected));
    resample_with_device(device, plan(moved.data(), actual), true, actual.data(), nullptr);
    has_agreed_ = has_agreed_ && actual == expected;
  }

  bool has_agreed() const { return has_agreed_; }

 private:
  [[gnu::noinline]] static TensorType floats(const Shape& shape = {}) {
    return {DType::float32, shape};
  }
  [[gnu::noinline]] static TensorType int8s(const Shape& shape, float scale = 0.017F) {
    return {DType::int8, shape, QuantParams::per_tensor(scale, -3)};
  }
  [[gnu::noinline]] static TensorType uint8s(const Shape& shape) {
    return {DType::uint8, shape, QuantParams::per_tensor(0.013F, 133)};
  }
  static Convolution padded() {
    return {.window = {.padding = Window::Padding::same}, .groups = 0};
  }

  // Any bytes, floats between -2 and 2, or the position 1.
  Tensor noise(const TensorType& type) {
    if (type.dtype == DType::int64) return Tensor::of_ints(type.dtype, type.shape, {1});
    Tensor tensor(type.dtype, type.shape);
    for (std::int64_t i = 0; i < (is_4_bit(type.dtype) ? tensor.count() / 2 : tensor.count());
         ++i) {
      state_ = state_ * 1664525 + 1013904223;
      if (is_float(type.dtype)) {
        store_float(type.dtype, tensor.data(), i, static_cast<float>(state_) * 0x1p-30F - 2);
      } else {
        tensor.data<std::uint8_t>()[i] = static_cast<std::uint8_t>(state_ >> 24);
      }
    }
    return tensor;
  }

  // The bytes of all outputs.
  static std::string outcome(const Model& model, const std::vector<Tensor>& inputs,
                             const Backends& backends) {
    Program program(model.graph(), backends);
    program.attach({});
    const Graph& graph = program.graph();
    for (std::size_t i = 0; i < inputs.size(); ++i)
      std::memcpy(program.data(graph.inputs[i].value), inputs[i].data(), inputs[i].bytes().size());
    for (std::size_t node = 0; node < graph.nodes.size(); ++node) program.run_node(node);
    std::string bytes;
    for (const Port& port : graph.outputs)
      bytes.append(reinterpret_cast<char*>(program.data(port.value)), graph[port.value].bytes());
    return bytes;
  }

  void compare(const Layer& layer, TensorTypes inputs, TensorTypes constants, TensorTypes outputs) {
    Graph graph;
    Node& node = graph.add_node(layer, {}, {});
    std::vector<Tensor> values;
    for (const TensorType& type : inputs) {
      values.push_back(noise(type));
      node.inputs.push_back(
          graph.add_input(text("x", values.size()), type.dtype, type.shape.dims(), type.quant));
    }
    for (const TensorType& type : constants)
      node.inputs.push_back(graph.add_constant({noise(type), type.quant}));
    for (const TensorType& type : outputs) {
      node.outputs.push_back(graph.add_value(type.dtype, type.quant));
      graph.add_output(text("y", node.outputs.size()), node.outputs.back());
    }
    const Model model(std::move(graph));
    has_agreed_ =
        has_agreed_ && outcome(model, values, with_gpu_) == outcome(model, values, without_gpu_);
  }

  Backends with_gpu_;
  Backends without_gpu_;
  Shape box_{3, 5, 37};
  std::uint32_t state_ = 1;
  bool has_agreed_ = true;
};

}  // namespace

std::string_view find_wrong_kernels(std::unique_ptr<Backend> gpu) {
  const StandardFloatMode float_mode;
  const BudgetScope no_limit(nullptr);
  KernelCheck check(std::move(gpu));
  constexpr std::pair<void (KernelCheck::*)(), std::string_view> families[] = {
      {&KernelCheck::try_other_products, "product"},
      {&KernelCheck::try_tiled_products, "tiled product"},
      {&KernelCheck::try_elementwise_layers, "elementwise"},
      {&KernelCheck::try_reductions, "reduction"},
      {&KernelCheck::try_sampling_layers, "sampling"},
      {&KernelCheck::try_attention, "attention"},
      {&KernelCheck::try_float_inputs, "float and block product"},
      {&KernelCheck::try_pages, "cache"},
      {&KernelCheck::try_frames, "frame"}};
  for (const auto& [try_family, name] : families) {
    (check.*try_family)();
    if (!check.has_agreed()) return name;
  }
  return {};
}

}  // namespace kvant::core
