#include <numeric>

#include "layers/nn/matmul.h"
#include "layers/shape/reshape.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

std::int64_t read_groups(Translation& node) {
  const std::int64_t groups = node.integer("group", 1);
  require(groups > 0, "it has ", groups, " groups; expected 1 or more");
  return groups;
}

void translate_conv(Translation& node) {
  const int rank = convolution_rank(node, node.input(0), node.input(1));
  const ValueIds inputs = {to_channels_last(node, node.input(0), rank),
                           to_channels_last(node, node.input(1), rank), node.optional_input(2)};
  node.give(to_channels_first(node, node.add(read_convolution(node), inputs), rank));
}

// From [inputs, outputs / groups, window...] to [outputs, window..., inputs / groups].
ValueId spreading_weights(Translation& node, int rank, std::int64_t groups) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 1);
  order.back() = 0;
  if (groups == 1) return transposed(node, node.input(1), order);

  const auto regrouped = [&](ValueId weights, std::int64_t first_size) {
    Ints dims = {first_size, -1};
    dims.resize(rank + 1, 0);
    return node.add(Reshape{Reshape::Mode::sizes_or_same, dims}, {weights});
  };
  const ValueId wide = node.add(Reshape{Reshape::Mode::unsqueeze, {0}}, {node.input(1)});
  const ValueId moved = to_channels_last(node, regrouped(wide, groups), rank + 1);
  return node.add(Reshape{Reshape::Mode::squeeze, {0}}, {regrouped(moved, 1)});
}

void translate_conv_transpose(Translation& node) {
  const int rank = convolution_rank(node, node.input(0), node.input(1));
  TransposedConvolution layer{.window = read_window(node),
                              .groups = read_groups(node),
                              .output_padding = node.integers("output_padding"),
                              .output_size = node.integers("output_shape")};
  if (std::ssize(layer.output_size) == rank) {
    layer.output_size.erase(layer.output_size.begin(), layer.output_size.begin() + 2);
  }
  if (!layer.output_size.empty() && layer.window.padding == Window::Padding::given) {
    layer.window.padding = Window::Padding::same_lower;
  }
  const ValueIds inputs = {to_channels_last(node, node.input(0), rank),
                           spreading_weights(node, rank, layer.groups), node.optional_input(2)};
  node.give(to_channels_first(node, node.add(layer, inputs), rank));
}

void translate_gemm(Translation& node) {
  node.expect("broadcast", {0, 1});
  const MatMul layer{node.flag("transA"), node.flag("transB")};
  // From opset 29 on, A may have any rank, which the result keeps.
  std::optional<int> rank = node.rank(node.input(0));
  if (!rank && node.opset() < 29) rank = 2;
  const ValueId product = node.with_rank(node.add(layer, {node.input(0), node.input(1)}), rank);
  const ValueId scaled = times(node, product, node.real("alpha", 1));
  const ValueId addend = node.optional_input(2);
  const float beta = node.real("beta", 1);
  if (addend == no_value || beta == 0) return node.give(scaled);
  node.give(node.with_rank(binary(node, BinaryOp::add, scaled, times(node, addend, beta)), rank));
}

}  // namespace

Convolution read_convolution(Translation& node) { return {read_window(node), read_groups(node)}; }

std::span<const Operator> matmul_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"Conv", floats, translate_conv},
      {"ConvTranspose", floats, translate_conv_transpose},
      {"Einsum", numbers, translate_einsum},
      {"Gemm", numbers, translate_gemm},
      {"MatMul", numbers, [](Translation& node) { node.give(MatMul{}, 2); }},
  };
  return list;
}

}  // namespace kvant::core::onnx
