#include <utility>

#include "graph/block_matmuls.h"
#include "layers/math/binary.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/pooling.h"
#include "layers/shape/concat.h"
#include "layers/shape/reshape.h"
#include "layers/shape/shape_of.h"
#include "layers/shape/transpose.h"
#include "serialization/tflite/operator_table.h"
#include "serialization/tflite/weights.h"

// Operators with weights or windows.
namespace kvant::core::tflite {
namespace {

Window window_of(Padding padding, Ints strides, Ints dilations = {}) {
  if (padding != Padding::SAME && padding != Padding::VALID) {
    fail(Fault::unsupported, "the padding mode ", static_cast<int>(padding));
  }
  return {.strides = std::move(strides),
          .dilations = std::move(dilations),
          .padding = padding == Padding::SAME ? Window::Padding::same : Window::Padding::given};
}

template <class Options>
Window dilated_window(const Options& options) {
  return window_of(options.padding(), {options.stride_y(), options.stride_x()},
                   {options.dilation_y(), options.dilation_x()});
}

ValueId transposed_weights(Operation& op, ValueId id, const Ints& order) {
  if (!op.graph[id].constant) return op.add(Transpose{order}, {id});
  op.translation.file.spend(op.graph[id].bytes() / 4);
  return op.graph.add_constant(op.graph.constant(id).transposed(order),
                               op.translation.file.copy_of(op.graph[id].name));
}

// Unlike other operators' outputs, a product's 32-bit ones are codes.
ValueId add_product(Operation& op, const Layer& layer, const ValueIds& inputs) {
  return op.add(layer, inputs, op.output_type());
}

void translate_conv(Operation& op) {
  const auto& options = op.options<ConvOptions>();
  const ValueId x = op.input(0);
  const ValueId weights = weights_for(op, 1, x);
  op.finish(Convolution{.window = dilated_window(options),
                        .groups = 0,
                        .options = {clamp_of(options.activation()),
                                    dynamic_for(op.graph[x], op.graph[weights], 0)}},
            {x, weights, bias_for(op, 2, x, weights)});
}

void translate_depthwise(Operation& op) {
  const auto& options = op.options<DepthwiseOptions>();
  const ValueId x = op.input(0);
  ValueId weights = transposed_weights(op, weights_for(op, 1, x), {3, 1, 2, 0});
  // So few products share each input that quantizing it would cost more than it saves.
  if (op.graph[x].dtype == DType::float32) weights = op.converted(weights, {});
  op.finish(Convolution{dilated_window(options), 0, {clamp_of(options.activation())}},
            {x, weights, bias_for(op, 2, x, weights)});
}

Window window_3d(const Conv3DOptions& options) {
  return window_of(options.padding(), {options.stride_z(), options.stride_y(), options.stride_x()},
                   {options.dilation_z(), options.dilation_y(), options.dilation_x()});
}

void translate_conv_3d(Operation& op) {
  const auto& options = op.options<Conv3DOptions>();
  const ValueId x = op.input(0);
  const ValueId weights = transposed_weights(op, op.input(1), {4, 0, 1, 2, 3});
  op.finish(Convolution{window_3d(options), 1, {clamp_of(options.activation())}},
            {x, weights, bias_for(op, 2, x, weights)});
}

void add_transposed_conv(Operation& op, Window window, Activation activation, ValueId weights) {
  const ValueId x = op.input(2);
  op.finish(TransposedConvolution{std::move(window), 1, {clamp_of(activation)}},
            {x, weights, bias_for(op, 3, x, weights), op.input(0)});
}

void translate_transposed_conv(Operation& op) {
  const auto& options = op.options<TransposeConvOptions>();
  add_transposed_conv(op, window_of(options.padding(), {options.stride_y(), options.stride_x()}),
                      options.activation(), op.input(1));
}

void translate_transposed_conv_3d(Operation& op) {
  const auto& options = op.options<Conv3DOptions>();
  add_transposed_conv(op, window_3d(options), options.activation(),
                      transposed_weights(op, op.input(1), {3, 0, 1, 2, 4}));
}

// MediaPipe's. Its options are a C struct, in which 1 is SAME padding and 2 is VALID.
void translate_transposed_conv_bias(Operation& op) {
  struct {
    std::int32_t padding, stride_x, stride_y;
  } options{};
  const Bytes stored = op.custom_options();
  require(stored.size() >= sizeof options, "its options have ", stored.size(),
          " bytes; expected at least ", sizeof options);
  std::memcpy(&options, stored.data(), sizeof options);
  const Padding padding = options.padding == 1 ? Padding::SAME : Padding::VALID;
  op.finish(TransposedConvolution{window_of(padding, {options.stride_y, options.stride_x})},
            op.inputs());
}

void translate_fully_connected(Operation& op) {
  const auto& options = op.options<FullyConnectedOptions>();
  if (options.shuffled_weights() != 0) fail(Fault::unsupported, "shuffled weights");
  ValueId x = op.input(0);
  const ValueId weights = weights_for(op, 1, x);
  const Shape matrix = op.translation.file.shape(op.input_info(1));
  require(matrix.rank() == 2, "its weights have the shape ", matrix, "; expected a matrix");
  const Shape given = op.translation.file.shape(op.input_info(0));
  // The file holds a placeholder for a dynamic size.
  const auto has_dynamic_depth = [&](std::size_t input) {
    const Ints signature = op.translation.file.ints(op.input_info(input).shape_signature());
    return !signature.empty() && signature.back() < 0;
  };
  if (!options.keep_rank() && has_dynamic_depth(1)) {
    const ValueId depth = op.add(ShapeOf{.start = 1}, {weights}, DType::int64);
    x = op.add(Reshape{}, {x, op.add(Concat{}, {op.list({-1}), depth})});
  } else if (!options.keep_rank() &&
             (given.rank() != 2 || given[1] != matrix[1] || has_dynamic_depth(0))) {
    x = op.add(Reshape{.dims = {-1, matrix[1]}}, {x});
  }
  const MatMul product{
      .transpose_right = true,
      .options = {clamp_of(options.activation()), dynamic_for(op.graph[x], op.graph[weights], 0)}};
  const ValueId y = add_product(op, product, {x, weights, bias_for(op, 2, x, weights)});
  use_8_bit_activations(op.graph, op.graph.nodes.back());
  op.finish_with(0, y);
}

void translate_batch_matmul(Operation& op) {
  const auto& options = op.options<BatchMatMulOptions>();
  MatMul product{options.transpose_left(), options.transpose_right()};
  ValueIds operands = {op.input(0), op.input(1)};
  if (op.output_type().dtype == DType::int32) {
    // LiteRT then multiplies the codes as plain integers, whatever their parameters.
    for (ValueId& id : operands) id = op.reinterpreted(id, {op.graph[id].dtype});
    return op.finish_with(0, op.add(product, operands, DType::int32));
  }
  if (!product.transpose_left && size_of(op.input_info(1).shape()) == 2) {
    product.options.dynamic =
        dynamic_for(op.graph[operands[0]], op.graph[operands[1]], product.transpose_right ? 0 : 1);
  }
  op.finish_with(0, add_product(op, product, operands));
}

Pooling pooling_of(const Operation& op, Pooling::Kind kind) {
  const auto& options = op.options<PoolOptions>();
  Pooling pooling{.kind = kind,
                  .window = window_of(options.padding(), {options.stride_y(), options.stride_x()}),
                  .clamp = clamp_of(options.activation())};
  pooling.window.size = {options.height(), options.width()};
  return pooling;
}

template <Pooling::Kind kind>
void translate_pool(Operation& op) {
  op.finish(pooling_of(op, kind), {op.input(0)});
}

void translate_l2_pool(Operation& op) {
  Pooling mean = pooling_of(op, Pooling::Kind::average);
  const Clamp clamp = std::exchange(mean.clamp, {});
  const ValueId squares = op.add(Unary{{UnaryOp::square}}, {op.input(0)}, DType::float32);
  const ValueId roots =
      op.add(Unary{{UnaryOp::sqrt}}, {op.add(mean, {squares}, DType::float32)}, DType::float32);
  op.finish(Unary{{UnaryOp::clamp, clamp.lowest, clamp.highest}}, {roots});
}

// x * (bias + alpha * the sum of squares of nearby channels) ^ -beta
void translate_local_response(Operation& op) {
  const auto& options = op.options<LocalResponseOptions>();
  const std::int64_t radius = options.radius();
  const Pooling nearby{.kind = Pooling::Kind::average,
                       .window = {.size = {1, 1, 2 * radius + 1},
                                  .pads_before = {0, 0, radius},
                                  .pads_after = {0, 0, radius}},
                       .count_padding = true};
  ValueId x = op.add(Unary{{UnaryOp::square}}, {op.input(0)}, DType::float32);
  x = op.add(nearby, {op.add(Reshape{Reshape::Mode::unsqueeze, {-1}}, {x})}, DType::float32);
  x = op.add(Reshape{Reshape::Mode::squeeze, {-1}}, {x});
  const auto apply = [&](BinaryOp binary, float operand) {
    x = op.add(Binary{binary}, {x, op.scalar(operand, DType::float32)}, DType::float32);
  };
  apply(BinaryOp::multiply, options.alpha() * static_cast<float>(2 * radius + 1));
  apply(BinaryOp::add, options.bias());
  apply(BinaryOp::power, -options.beta());
  op.finish(Binary{BinaryOp::multiply}, {op.input(0), x});
}

constexpr OperatorEntry weighted_entries[] = {
    {Builtin::AVERAGE_POOL_2D, Takes::reals, translate_pool<Pooling::Kind::average>},
    {Builtin::BATCH_MATMUL, Takes::weighted, translate_batch_matmul},
    {Builtin::CONV_2D, Takes::weighted, translate_conv},
    {Builtin::CONV_3D, Takes::reals, translate_conv_3d},
    {Builtin::CONV_3D_TRANSPOSE, Takes::reals, translate_transposed_conv_3d},
    {Builtin::CUSTOM, Takes::floats, translate_transposed_conv_bias, "Convolution2DTransposeBias"},
    {Builtin::DEPTHWISE_CONV_2D, Takes::weighted, translate_depthwise},
    {Builtin::FULLY_CONNECTED, Takes::weighted, translate_fully_connected},
    {Builtin::L2_POOL_2D, Takes::reals, translate_l2_pool},
    {Builtin::LOCAL_RESPONSE_NORMALIZATION, Takes::reals, translate_local_response},
    {Builtin::MAX_POOL_2D, Takes::reals, translate_pool<Pooling::Kind::max>},
    {Builtin::TRANSPOSE_CONV, Takes::weighted, translate_transposed_conv},
};

}  // namespace

OperatorEntries weighted_operators() { return weighted_entries; }

}  // namespace kvant::core::tflite
