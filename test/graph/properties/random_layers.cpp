#include "layers/math/binary.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/resize.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/shape/concat.h"
#include "layers/shape/pad.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/transpose.h"
#include "test/graph/properties/growing_network.h"

namespace kvant::core::testing {
namespace {

template <class Enum>
Enum any_up_to(Random& random, Enum last) {
  return static_cast<Enum>(random.integer(0, static_cast<int>(last)));
}

Clamp any_clamp(Random& random) {
  return random.pick<Clamp>({{}, {}, {0, infinity}, {0, 6}, {-1, 1}});
}

Window any_window(Random& random) {
  Window window{{random.integer(1, 3), random.integer(1, 3)},
                {random.pick({1, 1, 2}), random.pick({1, 1, 2})}};
  if (random.integer(0, 2) == 0) window.size = {random.pick({1, 3, 5}), random.pick({1, 3})};
  if (random.integer(0, 5) == 0) window.dilations = {2, random.integer(1, 2)};
  if (random.flip()) {
    window.padding = Window::Padding::same;
  } else if (random.flip()) {
    window.pads_before = {random.integer(0, 1), random.integer(0, 2)};
    window.pads_after = {random.integer(0, 2), random.integer(0, 1)};
  }
  return window;
}

QuantizedTensor any_weights(Random& random, const Shape& shape, int column_axis, bool for_floats) {
  const DType dtype = for_floats && random.flip()
                          ? DType::float32
                          : random.pick({DType::int8, DType::int8, DType::uint8, DType::int4});
  const Tensor codes = random.tensor(dtype, shape, 0.4F);
  if (is_float(dtype)) return codes;
  if (dtype == DType::uint8) return {codes, random.activation(dtype, 0.8F)};
  std::vector<float> scales(shape[column_axis]);
  for (float& scale : scales)
    scale = random.real(0.1F, 0.5F) / static_cast<float>(highest_code(dtype));
  return {codes, QuantParams::per_axis(column_axis, scales)};
}

// Adds a convolution or matmul with constant weights, and perhaps a bias.
template <class ProductLayer>
void add_weighted(GrowingNetwork& net, ProductLayer layer, ValueId x, const Shape& shape,
                  int axis) {
  Random& random = net.random();
  const QuantizedTensor weights = any_weights(random, shape, axis, !net[x].quant);
  layer.options.clamp = any_clamp(random);
  if (!net[x].quant && weights.params() && random.flip()) {
    layer.options.dynamic = any_up_to(random, GemmOptions::Dynamic::per_row);
  }
  ValueIds inputs = {x, net.constant(weights)};
  const Tensor bias = random.tensor(DType::float32, {shape[axis]}, 1);
  std::vector<float> scales(bias.count());
  for (std::int64_t c = 0; c < bias.count(); ++c) {
    scales[c] = net[x].quant.scale() * weights.params().scale(c);
  }
  if (net[x].quant && random.flip()) {
    inputs.push_back(net.constant(quantize(bias, DType::int32, QuantParams::per_axis(0, scales))));
  } else if (random.flip()) {
    inputs.push_back(net.constant(bias));
  }
  net.compute(layer, inputs);
}

template <class ConvolutionLayer>
void add_convolution(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const std::int64_t channels = net[x].shape[3];
  require(channels <= 100, "too slow");
  const auto groups = random.pick<std::int64_t>({1, 1, 1, channels, channels, 2 - channels % 2});
  const std::int64_t filters =
      groups > 2 ? groups * random.pick({1, 1, 2})
                 : groups * random.pick<std::int64_t>({1, 5, 8, 17, 32, channels});
  const Window window = any_window(random);
  add_weighted(net, ConvolutionLayer{window, groups}, x,
               {filters, window.size[0], window.size[1], channels / groups}, 0);
}

void add_matmul(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const Shape shape = net[x].shape;
  if (random.integer(0, 2) == 0) {
    net.compute(MatMul{false, true},
                {x, net.pick([&](const Value& other) { return other.shape == shape; }, x)});
    return;
  }
  const auto columns = random.pick<std::int64_t>({1, 6, 16, 35, shape[3]});
  if (random.flip()) return add_weighted(net, MatMul{false, true}, x, {columns, shape[3]}, 0);
  add_weighted(net, MatMul{}, x, {shape[3], columns}, 1);
}

void add_binary(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const Shape shape = net[x].shape;
  const Shape per_item{shape[0], 1, 1, shape[3]};
  ValueId other =
      net.pick([&](const Value& v) { return v.shape == shape || v.shape == per_item; }, x);
  if (random.integer(0, 2) == 0) {
    const Tensor reals = random.tensor(
        DType::float32, random.pick<Shape>({{}, {shape[3]}, shape.with(0, 1), shape.with(3, 1)}));
    const Encoding encoding = net.encoding_for(reals);
    other = net.constant(quantize(reals, encoding.dtype, encoding.quant));
  }
  const BinaryOp op = random.pick({BinaryOp::add, BinaryOp::add, BinaryOp::multiply,
                                   any_up_to(random, BinaryOp::squared_difference)});
  net.compute(Binary{op, any_clamp(random)},
              random.flip() ? ValueIds{x, other} : ValueIds{other, x});
}

void add_unary(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const UnaryOp op = random.pick({UnaryOp::clamp, UnaryOp::leaky_relu, UnaryOp::sigmoid,
                                  any_up_to(random, UnaryOp::thresholded_relu)});
  net.compute(Unary{{op, random.real(-0.5F, 0.5F), random.real(0.5F, 3)}}, {x});
}

void add_pooling(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const Pooling layer{any_up_to(random, Pooling::Kind::average), any_window(random), random.flip(),
                      random.flip(), any_clamp(random)};
  random.flip() ? net.compute(layer, {x}) : net.move(layer, {x});
}

void add_along_lines(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const auto axis = random.pick<std::int64_t>({1, 2, 3, 3});
  const Ints axes = random.flip() ? Ints{axis} : Ints{1, 2};
  net.compute(
      random.pick<Layer>({Softmax{.axis = axis, .logarithmic = random.flip()},
                          Normalization{any_up_to(random, Normalization::Kind::l2), axis, 3},
                          Reduce{any_up_to(random, Reduce::Kind::min), axes}}),
      {x});
}

void add_resize(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const Shape& shape = net[x].shape;
  const Ints sizes = random.flip() ? Ints{2 * shape[1], 2 * shape[2]}
                                   : Ints{random.integer(1, 12), random.integer(1, 12)};
  const Resize layer{any_up_to(random, Resize::Mode::linear),
                     any_up_to(random, Resize::Grid::half_pixel),
                     any_up_to(random, Resize::Nearest::round_half_up),
                     {1, 2},
                     sizes};
  random.flip() ? net.compute(layer, {x}) : net.move(layer, {x});
}

void add_concat(GrowingNetwork& net, ValueId x) {
  const auto axis = net.random().pick<std::int64_t>({0, 1, 2, 3, 3, 3});
  const auto joins = [&](const Value& v) {
    return v.shape.with(axis, 1) == net[x].shape.with(axis, 1);
  };
  ValueIds parts = {x};
  for (std::int64_t more = net.random().integer(1, 2); more > 0; --more) {
    const ValueId part = net.pick(joins, x);
    parts.push_back(net[part].same_encoding(net[x])
                        ? part
                        : net.add(Convert{}, {part}, {{net[x].dtype, net[x].quant}}));
  }
  net.move(Concat{axis}, parts);
}

void add_movement(GrowingNetwork& net, ValueId x) {
  Random& random = net.random();
  const Shape shape = net[x].shape;
  const std::int64_t axis = random.integer(0, 3);
  if (random.integer(0, 4) == 0) {
    net.move(Split{axis}, {x}, 2);
    return;
  }
  const Pad pad{.mode = random.pick({Pad::Mode::constant, Pad::Mode::constant, Pad::Mode::edge}),
                .before = {0, random.integer(0, 2), random.integer(0, 1), 0},
                .after = {0, random.integer(0, 1), random.integer(0, 2), random.pick({0, 0, 3})}};
  const Slice slice{{random.integer(0, 1)}, {shape[axis]}, {axis}, {random.integer(1, 2)}};
  const Transpose transpose{random.pick<Ints>({{0, 3, 1, 2}, {0, 2, 3, 1}, {0, 2, 1, 3}})};
  const Reshape reshape{Reshape::Mode::sizes,
                        random.pick<Ints>({{shape[0], shape[2], shape[1], shape[3]},
                                           {1, 1, -1, shape[3]},
                                           {shape[0], shape[1], 1, -1}})};
  net.move(random.pick<Layer>({pad, slice, transpose, transpose, reshape}), {x});
}

void add_conversion(GrowingNetwork& net, ValueId x) {
  net.random().flip() ? net.compute(Convert{}, {x}) : net.add(Convert{}, {x}, {{}});
}

}  // namespace

void add_random_layer(GrowingNetwork& network, ValueId x) {
  using Maker = void (*)(GrowingNetwork&, ValueId);
  network.random().pick<Maker>({add_convolution<Convolution>,
                                add_convolution<Convolution>,
                                add_convolution<Convolution>,
                                add_convolution<Convolution>,
                                add_convolution<TransposedConvolution>,
                                add_matmul,
                                add_matmul,
                                add_binary,
                                add_binary,
                                add_binary,
                                add_unary,
                                add_unary,
                                add_unary,
                                add_pooling,
                                add_along_lines,
                                add_resize,
                                add_concat,
                                add_movement,
                                add_movement,
                                add_movement,
                                add_conversion})(network, x);
}

}  // namespace kvant::core::testing
