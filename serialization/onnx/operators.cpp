#include "serialization/onnx/operators.h"

#include <algorithm>
#include <numeric>

#include "base/limits.h"
#include "layers/math/unary.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/gather.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "layers/shape/transpose.h"

namespace kvant::core::onnx {
namespace {

Ints channels_last_order(int rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

const std::vector<Operator>& operator_list() {
  // Never destroyed, since the host may load a model while it exits.
  static const auto& list = *[] {
    std::vector<Operator> all;
    for (const auto family :
         {control_operators(), sequence_operators(), elementwise_operators(), fused_operators(),
          ml_operators(), sampling_operators(), random_operators(), signal_operators(),
          movement_operators(), matmul_operators(), quantized_operators(), recurrent_operators(),
          reduction_operators(), selection_operators(), spatial_operators(),
          transformer_operators()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    std::sort(all.begin(), all.end(),
              [](const Operator& a, const Operator& b) { return a.name < b.name; });
    return new std::vector(std::move(all));
  }();
  return list;
}

const Operator* operator_named(std::string_view name) {
  const std::vector<Operator>& list = operator_list();
  const auto found = std::lower_bound(
      list.begin(), list.end(), name,
      [](const Operator& entry, std::string_view key) { return entry.name < key; });
  return found != list.end() && found->name == name ? &*found : nullptr;
}

bool keeps_float64(const Operator& entry) {
  // An operator that takes integers too is made of layers that serve every type.
  constexpr std::string_view float_operators[] = {"BatchNormalization",
                                                  "MeanVarianceNormalization",
                                                  "Ceil",
                                                  "Cos",
                                                  "Dropout",
                                                  "Exp",
                                                  "Floor",
                                                  "IsInf",
                                                  "IsNaN",
                                                  "LeakyRelu",
                                                  "Log",
                                                  "LogSoftmax",
                                                  "Mean",
                                                  "Reciprocal",
                                                  "ReduceL2",
                                                  "ReduceLogSum",
                                                  "ReduceLogSumExp",
                                                  "Round",
                                                  "Sigmoid",
                                                  "Sin",
                                                  "Softmax",
                                                  "Sqrt",
                                                  "Sum",
                                                  "Tan",
                                                  "Tanh"};
  return entry.takes != Operator::Takes::floats ||
         std::ranges::count(float_operators, entry.name) > 0;
}

void translate_as(std::string_view name, Translation& node) {
  operator_named(name)->translate(node);
}

ValueId binary(Translation& node, BinaryOp op, ValueId a, ValueId b) {
  return node.add(Binary{op}, {a, b});
}

ValueId unary(Translation& node, const UnaryFunction& function, ValueId x) {
  return node.add(Unary{function}, {x});
}

ValueId compared(Translation& node, Compare::Op op, ValueId a, ValueId b) {
  return node.add(Compare{op}, {a, b}, DType::boolean);
}

ValueId times(Translation& node, ValueId x, float factor) {
  if (factor == 1) return x;
  if (!node[x].is_real()) node.refuse("a factor of ", factor, " on integers");
  return binary(node, BinaryOp::multiply, x, node.scalar(factor, node[x].dtype));
}

ValueId cast(Translation& node, ValueId x, DType dtype) {
  return node[x].dtype == dtype ? x : node.with_rank(node.add(Cast{}, {x}, dtype), node.rank(x));
}

ValueId transposed(Translation& node, ValueId x, const Ints& order) {
  const ValueId result = node.add(Transpose{order}, {x});
  return node.with_rank(result, order.empty() ? node.rank(x) : static_cast<int>(order.size()));
}

ValueId with_new_axes(Translation& node, ValueId x, const Ints& axes) {
  return node.add(Reshape{Reshape::Mode::unsqueeze, axes}, {x});
}

ValueId joined(Translation& node, const ValueIds& parts, std::int64_t axis) {
  return node.add(Concat{axis}, parts);
}

ValueId reshaped(Translation& node, ValueId x, const ValueIds& sizes) {
  return node.add(Reshape{}, {x, joined(node, sizes)});
}

ValueId sliced(Translation& node, ValueId x, ValueId start, ValueId end, std::int64_t step) {
  return node.add(Slice{.axes = {-1}, .steps = {step}}, {x, start, end});
}

ValueId to_channels_last(Translation& node, ValueId x, int rank) {
  return transposed(node, x, channels_last_order(rank));
}

ValueId to_channels_first(Translation& node, ValueId x, int rank) {
  return transposed(node, x, inverse_permutation(channels_last_order(rank)));
}

ValueId sizes_of(Translation& node, ValueId x, std::int64_t start, std::int64_t end) {
  return node.add(ShapeOf{.start = start, .end = end}, {x}, DType::int64);
}

ValueId count_of(Translation& node, ValueId x, std::int64_t start, std::int64_t end) {
  const ValueId count = node.add(ShapeOf{ShapeOf::Result::count, start, end}, {x}, DType::int64);
  return node.add(Reshape{.dims = {1}}, {count});
}

ValueId sizes_along(Translation& node, ValueId x, const Ints& axes) {
  const ValueId sizes = sizes_of(node, x);
  return axes.empty() ? sizes : node.add(Gather{}, {sizes, node.list(axes)});
}

ValueId count_up_to(Translation& node, ValueId length) {
  return node.add(Range{}, {node.scalar(0, DType::int64), length, node.scalar(1, DType::int64)});
}

ValueId along_channels(Translation& node, ValueId vector, ValueId x) {
  if (const auto rank = node.rank(x); rank && *rank <= max_rank) {
    Ints dims(std::max(*rank - 1, 1), 1);
    dims[0] = -1;
    return node.with_rank(node.add(Reshape{.dims = dims}, {vector}), std::ssize(dims));
  }
  const ValueId ones = node.add(Expand{}, {node.list({1}), sizes_of(node, sizes_of(node, x, 2))});
  return reshaped(node, vector, {node.list({-1}), ones});
}

std::optional<float> known_scalar(const Translation& node, ValueId id) {
  if (id == no_value) return std::nullopt;
  const auto& constant = node[id].constant;
  if (!constant || constant->count() != 1) return std::nullopt;
  const float value = constant->to_floats()[0];
  if (constant->dtype() == DType::float64 && *constant->data<double>() != value)
    return std::nullopt;
  return value;
}

Window read_window(Translation& node) {
  using Padding = Window::Padding;
  Window window{.size = node.integers("kernel_shape"),
                .strides = node.integers("strides"),
                .dilations = node.integers("dilations")};
  const Ints pads = node.integers("pads");
  require(pads.size() % 2 == 0, "it has ", pads.size(), " pads; expected two for each axis");
  window.pads_before.assign(pads.begin(), pads.begin() + std::ssize(pads) / 2);
  window.pads_after.assign(pads.begin() + std::ssize(pads) / 2, pads.end());
  if (node.word("auto_pad").empty()) return window;
  const int mode = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  window.padding = mode == 3 ? Padding::given : static_cast<Padding>(mode);
  if (mode != 0 && std::count(pads.begin(), pads.end(), 0) != std::ssize(pads)) {
    node.refuse("pads together with auto_pad");
  }
  return window;
}

int convolution_rank(Translation& node, ValueId x, ValueId weights) {
  std::optional<int> rank = weights == no_value ? std::nullopt : node.rank(weights);
  for (const char* name : {"kernel_shape", "strides", "dilations"}) {
    if (!rank && node.has(name)) rank = static_cast<int>(node.integers(name).size()) + 2;
  }
  if (!rank) rank = node.rank(x);
  if (!rank) node.fail_for_lack("computed weights with no kernel_shape");
  const int axes = rank.value_or(0) - 2;
  if (axes < 1 || axes > 3) {
    fail(Fault::unsupported, "a window over ", axes, " axes (supported: 1 to 3)");
  }
  return axes + 2;
}

}  // namespace kvant::core::onnx
