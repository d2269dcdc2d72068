#include "runtime/gpu_check.h"

#include <cstring>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/float_mode.h"
#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/attention.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/nn/rotary_embedding.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/fake_quantize.h"
#include "layers/shape/transpose.h"
#include "runtime/model.h"
#include "runtime/program.h"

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

  bool tiled_products_agree() {
    return agrees(padded(), {int8s({1, 7, 9, 16})}, {int8s({24, 3, 3, 16})}, {int8s({}, 0.37F)}) &&
           agrees(padded(), {uint8s({1, 7, 9, 20})}, {uint8s({41, 3, 3, 20})}, {floats()}) &&
           agrees(MatMul{}, {int8s({121, 201})}, {int8s({201, 123})}, {floats()});
  }

  bool other_products_agree() {
    return agrees(padded(), {int8s({1, 7, 9, 3})}, {int8s({9, 3, 3, 3})}, {floats()}) &&
           agrees(MatMul{}, {uint8s({2, 201})}, {int8s({201, 11})}, {floats()}) &&
           agrees(MatMul{}, {int8s({2, 5, 21}), uint8s({2, 21, 7})}, {}, {floats()}) &&
           agrees(padded(), {int8s({1, 7, 9, 10})}, {int8s({10, 3, 3, 1})}, {int8s({}, 0.1F)}) &&
           agrees(padded(), {floats({1, 7, 9, 3})}, {floats({5, 3, 3, 3})}, {floats()});
  }

  bool elementwise_layers_agree() {
    const TensorType by_row{DType::int8, {}, QuantParams::per_axis(0, {0.02F, 0.03F, 0.05F})};
    return agrees(Unary{{UnaryOp::tanh}}, {floats(box_)}, {}, {floats()}) &&
           agrees(Lookup{}, {int8s(box_)}, {int8s({256})}, {int8s({})}) &&
           agrees(Convert{}, {floats(box_)}, {}, {by_row}) &&
           agrees(Binary{BinaryOp::add}, {int8s(box_), uint8s({37})}, {}, {int8s({}, 0.03F)}) &&
           agrees(Binary{BinaryOp::divide}, {floats(box_), floats({5, 1})}, {}, {floats()}) &&
           agrees(Transpose{{2, 0, 1}}, {floats(box_)}, {}, {floats()});
  }

  bool reductions_agree() {
    const Reduce mean{.kind = Reduce::Kind::mean, .axes = {2}};
    const FakeQuantizeGradients gradients{{.min = {-1}, .max = {1.5F}}};
    return agrees(Softmax{}, {floats(box_)}, {}, {floats()}) &&
           agrees(Normalization{}, {floats(box_)}, {floats({37}), floats({37})}, {floats()}) &&
           agrees(mean, {floats(box_)}, {}, {floats()}) &&
           agrees(mean, {int8s(box_)}, {}, {int8s({}, 0.005F)}) &&
           agrees(ArgExtreme{}, {floats(box_)}, {}, {{DType::int32}}) &&
           agrees(gradients, {floats(box_), floats(box_)}, {}, {floats(), floats(), floats()});
  }

  bool sampling_layers_agree() {
    const Pooling average{.kind = Pooling::Kind::average,
                          .window = {.size = {3, 3}, .padding = Window::Padding::same}};
    const Resize linear{.mode = Resize::Mode::linear, .sizes = {1, 11, 13, 5}};
    return agrees(average, {int8s({1, 7, 9, 5})}, {}, {int8s({}, 0.01F)}) &&
           agrees(linear, {floats({1, 7, 9, 5})}, {}, {floats()});
  }

  bool attention_agrees() {
    // A score's last bit seldom reaches the result, unless it has one rival of about its size.
    for (const int width : {3, 5, 7, 9}) {
      const TensorType pair = floats({1, 1, 2, width});
      if (!agrees(Attention{}, {floats({1, 3, 5, width}), pair, pair}, {}, {floats()}))
        return false;
    }
    const TensorType keys = floats({1, 1, 37, 6});
    return agrees(Attention{.causal = true}, {floats({1, 3, 37, 6}), keys, keys}, {}, {floats()}) &&
           agrees(RotaryEmbedding{}, {floats(box_), floats({5, 9}), floats({5, 9})}, {},
                  {floats()});
  }

 private:
  static TensorType floats(const Shape& shape = {}) { return {DType::float32, shape}; }
  static TensorType int8s(const Shape& shape, float scale = 0.017F) {
    return {DType::int8, shape, QuantParams::per_tensor(scale, -3)};
  }
  static TensorType uint8s(const Shape& shape) {
    return {DType::uint8, shape, QuantParams::per_tensor(0.013F, 133)};
  }
  static Convolution padded() {
    return {.window = {.padding = Window::Padding::same}, .groups = 0};
  }

  // Any bytes, or floats between -2 and 2.
  Tensor noise(const TensorType& type) {
    Tensor tensor(type.dtype, type.shape);
    for (std::int64_t i = 0; i < tensor.count(); ++i) {
      state_ = state_ * 1664525 + 1013904223;
      if (type.dtype == DType::float32) {
        tensor.data<float>()[i] = static_cast<float>(state_) * 0x1p-30F - 2;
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

  bool agrees(const Layer& layer, TensorTypes inputs, TensorTypes constants, TensorTypes outputs) {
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
    return outcome(model, values, with_gpu_) == outcome(model, values, without_gpu_);
  }

  Backends with_gpu_;
  Backends without_gpu_;
  Shape box_{3, 5, 37};
  std::uint32_t state_ = 1;
};

}  // namespace

std::string_view find_wrong_kernels(std::unique_ptr<Backend> gpu) {
  const StandardFloatMode float_mode;
  const BudgetScope no_limit(nullptr);
  KernelCheck check(std::move(gpu));
  if (!check.other_products_agree()) return "product";
  if (!check.tiled_products_agree()) return "tiled product";
  if (!check.elementwise_layers_agree()) return "elementwise";
  if (!check.reductions_agree()) return "reduction";
  if (!check.sampling_layers_agree()) return "sampling";
  if (!check.attention_agrees()) return "attention";
  return {};
}

}  // namespace kvant::core
