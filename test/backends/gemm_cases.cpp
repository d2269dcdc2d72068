#include <cmath>

#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/unary.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/shape/reshape.h"
#include "tensor/elements.h"
#include "test/backends/cases.h"

namespace kvant::core::testing {
namespace {

Clamp random_clamp(Random& random) {
  return random.pick<Clamp>({{}, {}, {0, infinity}, {-0.5F, 1}});
}

// Scaled so that sums of `depth` products fill an output's range of about 4.
QuantParams weight_params(Case& c, DType dtype, int axis, std::int64_t columns,
                          std::int64_t depth) {
  const bool per_column = c.random.flip();
  const bool symmetric = c.random.flip();
  const std::int64_t span = highest_code(dtype) - lowest_code(dtype);
  QuantParams::Scales scales;
  QuantParams::ZeroPoints zero_points;
  for (std::int64_t i = 0; i < (per_column ? columns : 1); ++i) {
    const bool dead = per_column && c.random.integer(0, 99) == 0;
    scales.push_back(dead ? 0
                          : c.random.real(1, 3) / static_cast<float>(span) /
                                std::sqrt(static_cast<float>(depth)));
    const std::int64_t offset =
        symmetric ? (span + 1) / 2
                  : c.random.pick<std::int64_t>({0, span / 3, span / 2, span / 2 + 3, span});
    zero_points.push_back(static_cast<std::int32_t>(lowest_code(dtype) + offset));
  }
  return per_column ? QuantParams::per_axis(axis, scales, zero_points)
                    : QuantParams::per_tensor(scales[0], zero_points[0]);
}

ValueId random_bias(Case& c, const Encoding& input, const QuantParams& weights,
                    std::int64_t columns) {
  const std::int64_t kind = c.random.integer(0, 3);
  if (kind == 0) return no_value;
  if (kind == 1 || !input.quant || !weights) return c.constant({}, {columns});
  QuantParams::Scales scales;
  Ints codes;
  for (std::int64_t i = 0; i < columns; ++i) {
    scales.push_back(input.quant.scale() * weights.scale(i));
    codes.push_back(c.random.integer(0, 199) == 0 ? INT32_MAX : c.random.integer(-5000, 5000));
  }
  return c.graph.add_constant(
      {Tensor::of_ints(DType::int32, {columns}, codes), QuantParams::per_axis(0, scales)});
}

// The operands and options of a product with constant weights, in one of the schemes that files
// use.
struct RandomGemm {
  ValueIds operands;
  GemmOptions options;
  Encoding output;

  RandomGemm(Case& c, const Shape& input_shape, const Shape& weight_shape, int column_axis) {
    const Encoding input = c.encoding(c.any_type());
    const bool from_floats = is_float(input.dtype);
    const std::int64_t columns = weight_shape[column_axis];
    Encoding weights{c.random.integer(0, 15) == 0 ? DType::int4 : c.byte_type()};
    weights.quant =
        weight_params(c, weights.dtype, column_axis, columns, weight_shape.count() / columns);
    options.clamp = random_clamp(c.random);
    output = c.encoding(c.random.integer(0, 3) == 0 ? c.any_type() : input.dtype);
    if (from_floats && c.random.flip()) {
      options.dynamic =
          c.random.pick({GemmOptions::Dynamic::per_tensor, GemmOptions::Dynamic::per_row});
      output = {};
    } else if (from_floats && c.random.flip()) {
      weights = {};
    }
    operands = {c.input(input, input_shape), c.constant(weights, weight_shape),
                random_bias(c, input, weights.quant, columns)};
  }
};

Window random_window(Case& c, int rank, std::int64_t largest) {
  Window window;
  const bool square = c.random.flip();
  for (int axis = 0; axis < rank; ++axis) {
    const bool repeat = square && axis > 0;
    window.size.push_back(repeat            ? window.size[0]
                          : c.random.flip() ? 3
                                            : c.random.integer(1, largest));
    window.strides.push_back(repeat ? window.strides[0] : c.random.pick({1, 1, 1, 2, 2, 3}));
    window.dilations.push_back(c.random.pick({1, 1, 1, 1, 1, 2, 3}));
    window.pads_before.push_back(c.random.pick({0, 0, 1, 1, 2, 5}));
    window.pads_after.push_back(c.random.pick({0, 0, 1, 1, 2, 5}));
  }
  return window;
}

// Shapes of an input that the window fits, and of its weights.
std::pair<Shape, Shape> window_shapes(Case& c, const Window& window, std::int64_t extent,
                                      std::int64_t groups, std::int64_t channels,
                                      std::int64_t columns) {
  Ints input = {c.random.pick({1, 1, 1, 2})};
  Ints weights = {groups * columns};
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    const std::int64_t least = (window.size[axis] - 1) * window.dilations[axis] + 1 -
                               window.pads_before[axis] - window.pads_after[axis];
    input.push_back(max(c.size(extent), least));
    weights.push_back(window.size[axis]);
  }
  input.push_back(groups * channels);
  weights.push_back(channels);
  return {input, weights};
}

void add_convolution(Case& c, const Window& window, std::int64_t extent, std::int64_t groups,
                     std::int64_t channels, std::int64_t columns) {
  const auto [input, weights] = window_shapes(c, window, extent, groups, channels, columns);
  const RandomGemm product(c, input, weights, 0);
  c.finish(c.add(Convolution{window, groups, product.options}, product.operands, product.output));
}

// Draws all but a few values towards zero, as they are inside real networks.
void calm_input(Case& c) {
  Tensor& input = c.inputs[0];
  const TensorType& type = c.graph[c.graph.inputs[0].value];
  const std::int64_t spacing = c.random.pick({8, 40, 300, 100'000});
  const std::int64_t share = c.random.pick({3, 4, 8, 16});
  for (std::int64_t i = 0; i < input.count(); ++i) {
    if (c.random.integer(1, spacing) == 1) continue;
    if (is_float(type.dtype)) {
      input.data<float>()[i] /= static_cast<float>(share);
    } else {
      const std::int64_t zero = type.quant.zero_point();
      store_integer(type.dtype, input.data(), i,
                    zero + (load_integer(type.dtype, input.data(), i) - zero) / share);
    }
  }
}

}  // namespace

void wide_3x3_case(Case& c) {
  Window window = random_window(c, 2, 3);
  window.size = {3, 3};
  window.strides = window.dilations = {1, 1};
  // With VNNI, tiles pay only from about these sizes on.
  if (c.random.integer(0, 5) == 0) {
    window.pads_before = window.pads_after = {c.random.pick({1, 2}), 1};
    return add_convolution(c, window, 20, 1, 70 + c.size(40), 16 + c.size(50));
  }
  const bool is_deep = c.random.integer(0, 19) == 0;
  const std::int64_t channels = is_deep ? 250 + c.size(9) : 10 + c.size(26);
  add_convolution(c, window, is_deep ? 4 : 13, 1, channels,
                  is_deep ? 104 + c.size(9) : 7 + c.size(26));
}

void calm_gemm_case(Case& c) {
  const Window window =
      c.random.flip() ? Window{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}} : random_window(c, 2, 2);
  const std::int64_t channels = 4 * (1 + c.size(window.size[0] == 1 ? 24 : 5));
  add_convolution(c, window, c.random.pick({2, 9}), c.random.pick({1, 1, 1, 2}), channels,
                  15 + c.size(50));
  calm_input(c);
}

void convolution_case(Case& c) {
  const Window window = random_window(c, c.random.pick({1, 2, 2, 2, 2}), 5);
  const std::int64_t groups = c.random.pick({1, 1, 1, 1, 2, 3});
  const std::int64_t channels = c.size(c.random.flip() ? 4 : 20);
  add_convolution(c, window, 12, groups, channels, c.size(c.random.flip() ? 9 : 70));
}

void pointwise_case(Case& c) {
  const std::int64_t channels = c.size(c.random.flip() ? 16 : 140);
  add_convolution(c, {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, 12, 1, channels,
                  c.size(c.random.flip() ? 16 : 140));
}

void depthwise_case(Case& c) {
  const Window window = random_window(c, c.random.pick({1, 2, 2, 2, 2}), 7);
  add_convolution(c, window, 20, 1 + c.size(70), 1, 1);
}

// Tiles, sliding depthwise windows, few columns and single rows; now and then with an infinity.
void float_convolution_case(Case& c) {
  const std::int64_t kind = c.random.integer(0, 3);
  Window window = random_window(c, c.random.pick({1, 2, 2}), 7);
  if (kind == 0) {
    for (std::int64_t& size : window.size) size = c.random.pick({1, 3, 3, 5});
    window.strides.assign(window.size.size(), 1);
  }
  if (kind == 1) window.size.back() = c.random.pick({3, 5, 7});
  const std::int64_t groups = kind == 1 ? 1 + c.size(40) : 1;
  const std::int64_t extent =
      kind == 3 ? 1 : (window.size.size() == 1 ? 330 : (kind == 2 ? 60 : 18));
  const std::int64_t columns = kind == 1 ? 1 : c.size(kind == 2 ? 3 : (kind == 3 ? 300 : 36));
  const auto [input, weights] =
      window_shapes(c, window, extent, groups, kind == 1 ? 1 : c.size(kind == 0 ? 20 : 4), columns);
  const ValueIds operands = {c.input({}, input), c.constant({}, weights),
                             c.random.flip() ? c.constant({}, {weights[0]}) : no_value};
  for (const Tensor& spoilt : {c.inputs[0], *c.graph[operands[1]].constant}) {
    if (c.random.integer(0, 9) == 0)
      spoilt.data<float>()[c.random.integer(0, spoilt.count() - 1)] = infinity;
  }
  const ValueId y =
      c.add(Convolution{window, groups, {random_clamp(c.random)}, kind == 0}, operands, {});
  c.finish(c.random.flip() ? y : c.add(Unary{{UnaryOp::leaky_relu, 0.1F}}, {y}, {}));
}

void volume_case(Case& c) {
  const std::int64_t groups = c.random.pick({1, 1, 3});
  const Window window = random_window(c, 3, 2);
  const auto [input, weights] =
      window_shapes(c, window, 4, groups, c.size(3), c.size(groups > 1 ? 2 : 18));
  const RandomGemm product(c, input, weights, 0);
  c.finish(c.add(Convolution{window, groups, product.options}, product.operands, product.output));
}

void computed_weights_case(Case& c) {
  const std::int64_t groups = c.random.pick({1, 1, 2, 19});
  const Window window = random_window(c, c.random.pick({1, 2}), 4);
  const auto [input, weights] =
      window_shapes(c, window, 9, groups, groups > 2 ? 1 : c.size(6), groups > 2 ? 1 : c.size(36));
  const ValueIds operands = {
      c.input({}, input),
      c.random.integer(0, 3) == 0 ? c.constant({}, weights) : c.input({}, weights),
      c.input({}, {weights[0]})};
  c.finish(c.add(Convolution{window, groups, {random_clamp(c.random)}}, operands, {}));
}

void wide_matmul_case(Case& c) {
  const std::int64_t items = c.size(3);
  const std::int64_t depth = c.size(70);
  const std::int64_t columns = c.size(40);
  const bool transposed = c.random.flip();
  const auto codes = [&](DType dtype) { return Encoding{dtype, c.random.activation(dtype)}; };
  const Encoding left = codes(c.random.pick({DType::int16, DType::uint16, DType::uint8}));
  const Encoding right = codes(c.random.pick({DType::int16, DType::uint16}));
  const Shape shape = transposed ? Shape{items, columns, depth} : Shape{items, depth, columns};
  const ValueIds operands = {c.input(left, {items, c.size(40), depth}), c.input(right, shape)};
  const DType output = c.any_type();
  c.finish(
      c.add(MatMul{false, transposed, {random_clamp(c.random)}}, operands,
            is_float(output) ? Encoding{} : Encoding{output, c.random.activation(output, 30)}));
}

// Expand, depthwise and project, with a residual.
void float_block_case(Case& c) {
  const std::int64_t narrow = c.size(9);
  const std::int64_t wide = 1 + c.size(24);
  const std::int64_t size = c.random.pick({3, 5});
  const std::int64_t stride = c.random.pick({1, 1, 2});
  const ValueId x = c.input({}, {1, 8 + c.size(20), c.size(12), narrow});
  const auto convolve = [&](ValueId input, const Convolution& layer, const Shape& weights) {
    const ValueId y =
        c.add(layer, {input, c.constant({}, weights), c.constant({}, {weights[0]})}, {});
    return c.random.flip() ? y : c.add(Unary{{UnaryOp::hard_swish}}, {y}, {});
  };
  ValueId y = convolve(x, {}, {wide, 1, 1, narrow});
  y = convolve(y, {{.strides = {stride, stride}, .padding = Window::Padding::same}, wide},
               {wide, size, size, 1});
  y = convolve(y, {}, {narrow, 1, 1, wide});
  c.finish(stride == 1 ? c.add(Binary{}, {y, x}, {}) : y);
}

void power_case(Case& c) {
  const std::int64_t count = c.size(3000);
  const ValueIds operands = {c.input({}, {count}), c.input({}, {count})};
  const std::int64_t kind = c.random.integer(0, 3);
  const bool is_cube = c.random.integer(0, 3) == 0;
  for (std::int64_t i = 0; i < count; ++i) {
    float& x = c.inputs[0].data<float>()[i];
    float& y = c.inputs[1].data<float>()[i];
    if (kind == 0) x = bit_cast<float>(static_cast<std::uint32_t>(c.random.integer(0, UINT32_MAX)));
    if (kind == 1) y = static_cast<float>(c.random.integer(-9, 9));
    if (kind == 2) x = 1 + x / 8;
    if (kind == 2) y *= 200;
    if (is_cube) y = 3;
  }
  c.finish(c.add(Binary{BinaryOp::power}, operands, {}));
}

void transposed_convolution_case(Case& c) {
  Window window = random_window(c, c.random.pick({1, 2, 2, 2}), 4);
  if (c.random.integer(0, 5) == 0) {
    window.strides.back() = c.size(window.size.size() == 1 ? 300 : 20);
    window.size.back() = c.size(2 * window.strides.back());
    window.dilations.back() = 1;
  }
  const std::int64_t groups = c.random.pick({1, 1, 1, 2, 5});
  const std::int64_t channels = c.size(groups == 5 ? 1 : 9);
  const auto [input, weights] =
      window_shapes(c, window, 7, groups, channels, c.size(groups == 5 ? 1 : 20));
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    window.pads_before[axis] = c.random.integer(-1, (window.size[axis] - 1) / 2);
    window.pads_after[axis] = c.random.integer(-2, (window.size[axis] - 1) / 2);
  }
  const RandomGemm product(c, input, weights, 0);
  c.finish(c.add(TransposedConvolution{window, groups, product.options}, product.operands,
                 product.output));
}

void fully_connected_case(Case& c) {
  const bool large_matvec = c.random.integer(0, 9) == 0;
  const std::int64_t depth =
      large_matvec ? c.random.integer(500, 600) : c.size(c.random.integer(0, 7) == 0 ? 1100 : 130);
  const std::int64_t columns = large_matvec ? c.random.integer(270, 300) : c.size(150);
  const bool transposed = large_matvec || c.random.flip();
  const Shape input =
      large_matvec ? Shape{1, depth}
                   : Shape{c.random.pick({1, 1, 2}), c.size(c.random.flip() ? 3 : 26), depth};
  const RandomGemm product(c, input, transposed ? Shape{columns, depth} : Shape{depth, columns},
                           transposed ? 0 : 1);
  c.finish(c.add(MatMul{false, transposed, product.options}, product.operands, product.output));
}

void projections_case(Case& c) {
  using Dynamic = GemmOptions::Dynamic;
  const Shape shape{c.random.pick({1, 2}), c.size(26), c.size(100)};
  const ValueId x = c.input({}, shape);
  for (std::int64_t i = c.random.integer(2, 4); i > 0; --i) {
    const MatMul layer{
        .options = {.dynamic = c.random.pick({Dynamic::per_row, Dynamic::per_tensor})}};
    const ValueId weights = c.constant(c.encoding(DType::int8), {shape[2], c.size(70)});
    const ValueId y = c.add(layer, {x, weights}, {});
    c.graph.add_output(text("y", i), c.random.flip() ? y : c.add(Unary{{UnaryOp::gelu}}, {y}, {}));
  }
}

void int4_matmul_case(Case& c) {
  const std::int64_t depth = c.size(140);
  const std::int64_t columns = c.size(140);
  const std::int64_t block = c.random.pick({1, 16, 32, 50, 512});
  const bool transposed = c.random.flip();
  const DType dtype = c.random.pick({DType::int4, DType::uint4});
  const Shape parameters{divide_up(depth, block) * columns};
  const DType precision = c.random.pick({DType::float32, DType::float16});
  const float size = c.random.pick({0.1F, 0.1F, 1e-4F});  // the last has subnormal halves
  const auto scales = c.random.tensor(precision, parameters, size).to_floats();
  const Ints zeros = c.random.tensor(dtype, c.random.flip() ? parameters : Shape{1}).to_ints();
  const Encoding weights{dtype, QuantParams::per_block(transposed ? 1 : 0, block, scales,
                                                       {zeros.begin(), zeros.end()})};
  const ValueIds operands = {
      c.input({}, {c.size(c.random.flip() ? 3 : 20), depth}),
      c.constant(weights, transposed ? Shape{columns, depth} : Shape{depth, columns}),
      c.constant({}, {columns})};
  c.finish(c.add(MatMul{false, transposed, {random_clamp(c.random)}}, operands, {}));
}

void computed_matmul_case(Case& c) {
  const MatMul layer{c.random.integer(0, 3) == 0, c.random.flip(), {random_clamp(c.random)}};
  const std::int64_t depth = c.size(70);
  const auto operand = [&](bool depth_last, bool is_constant, const Encoding& encoding) {
    const std::int64_t batch = c.random.pick({1, 3});
    const std::int64_t other = c.size(70);
    const Shape shape = depth_last ? Shape{batch, other, depth} : Shape{batch, depth, other};
    return is_constant ? c.constant(encoding, shape) : c.input(encoding, shape);
  };
  const bool floats = c.random.integer(0, 2) == 0;
  const bool constant_left = c.random.integer(0, 4) == 0;
  const ValueIds operands = {
      operand(!layer.transpose_left, constant_left,
              c.encoding(floats ? DType::float32 : c.byte_type())),
      operand(layer.transpose_right, false,
              c.encoding(floats && c.random.flip() ? DType::float32 : c.byte_type()))};
  c.finish(c.add(layer, operands, c.encoding(c.any_type(), 30)));
}

// Functions and residuals on the float output of any kind of convolution.
void float_epilogue_case(Case& c) {
  const std::int64_t channels = c.size(40);
  const bool depthwise = c.random.integer(0, 3) == 0;
  const std::int64_t size = c.random.pick({1, 3});
  const Shape input{c.random.pick({1, 2}), c.size(14), c.size(14), channels};
  const Shape output = depthwise ? input : input.with(3, c.size(70));
  const RandomGemm product(c, input, {output[3], size, size, depthwise ? 1 : channels}, 0);
  ValueId y = c.add(
      Convolution{{.padding = Window::Padding::same}, depthwise ? channels : 1, product.options},
      product.operands, {});
  for (std::int64_t steps = c.random.integer(1, 3); steps > 0; --steps) {
    if (c.random.flip()) {
      const auto op = static_cast<UnaryOp>(c.random.integer(0, unary_op_count - 1));
      y = c.add(Unary{{op, 0.25F, 1.5F}}, {y}, {});
      continue;
    }
    const ValueId other = c.random.flip() ? c.input({}, output) : c.constant({}, output);
    const Binary join{c.random.pick({BinaryOp::add, BinaryOp::subtract, BinaryOp::divide,
                                     BinaryOp::maximum, BinaryOp::prelu}),
                      random_clamp(c.random)};
    y = c.add(join, c.random.flip() ? ValueIds{y, other} : ValueIds{other, y}, {});
  }
  c.finish(y);
}

// With masks that broadcast in any way, and queries that may share their keys in groups.
void spelled_out_attention_case(Case& c) {
  const std::int64_t items = c.random.pick({1, 2});
  const std::int64_t heads = c.random.pick({1, 3});
  const std::int64_t group = c.random.pick({1, 1, 2});
  const std::int64_t queries = c.size(c.random.integer(0, 3) == 0 ? 200 : 20);
  const std::int64_t keys = c.size(40);
  const std::int64_t depth = c.size(20);
  const bool floats = c.random.flip();
  const auto encoding = [&](float range) {
    return c.encoding(floats ? DType::float32 : c.byte_type(), range);
  };
  const auto or_one = [&](std::int64_t size) { return c.random.flip() ? size : 1; };
  const auto reshaped = [&](ValueId x, const Shape& shape) {
    return c.add(Reshape{Reshape::Mode::sizes, shape.dims()}, {x},
                 {c.graph[x].dtype, c.graph[x].quant});
  };
  const bool transposed = c.random.flip();
  const Shape key_shape{or_one(items), or_one(heads), transposed ? keys : depth,
                        transposed ? depth : keys};
  const ValueIds pair = {c.input(encoding(1), {items, heads, group * queries, depth}),
                         c.input(encoding(1), key_shape)};
  ValueId scores = c.add(MatMul{false, transposed}, pair, encoding(4));
  scores = reshaped(scores, {items, heads * group, queries, keys});
  for (std::int64_t masks = c.random.integer(0, 2); masks > 0; --masks) {
    const Ints dims = {or_one(items), or_one(heads * group), or_one(queries), or_one(keys)};
    const Shape shape = Ints(dims.begin() + c.random.integer(0, 4), dims.end());
    const Encoding own = encoding(2);
    const ValueId mask = c.random.flip() ? c.constant(own, shape) : c.input(own, shape);
    const Binary layer{c.random.pick({BinaryOp::add, BinaryOp::subtract, BinaryOp::multiply})};
    const ValueIds both = c.random.flip() ? ValueIds{scores, mask} : ValueIds{mask, scores};
    scores = c.add(layer, both, encoding(6));
  }
  if (floats && c.random.flip()) {
    const ValueIds choice = {c.input({DType::boolean}, {or_one(queries), keys}), scores,
                             c.constant({}, {})};
    scores = c.add(Select{}, choice, {});
  }
  scores = c.add(Softmax{}, {scores}, encoding(1));
  if (c.random.flip()) scores = c.add(Unary{{UnaryOp::tanh}}, {scores}, encoding(1));
  const ValueIds last = {reshaped(scores, {items, heads, group * queries, keys}),
                         c.input(encoding(1), {or_one(heads), keys, c.size(20)})};
  c.finish(c.add(MatMul{}, last, encoding(2)));
}

namespace {

// With weights of `shape`, and perhaps a table after it.
ValueId block_convolution(Case& c, ValueId x, const Shape& shape,
                          const Window& window = {.padding = Window::Padding::same}) {
  const DType dtype = c.graph[x].dtype;
  const Encoding weights{dtype, weight_params(c, dtype, 0, shape[0], shape.count(1, 4))};
  const ValueIds operands = {x, c.constant(weights, shape),
                             random_bias(c, {dtype, c.graph[x].quant}, weights.quant, shape[0])};
  const ValueId y =
      c.add(Convolution{window, 0, {random_clamp(c.random)}}, operands, c.encoding(dtype));
  return c.random.flip()
             ? y
             : c.add(Unary{{c.random.pick({UnaryOp::leaky_relu, UnaryOp::hard_swish}), 0.1F}}, {y},
                     c.encoding(dtype));
}

}  // namespace

void stem_case(Case& c) {
  const Window window = random_window(c, 2, 4);
  const std::int64_t channels = c.random.integer(1, 4);
  const std::int64_t hidden = 1 + c.size(40);
  const Shape shape{c.random.pick({1, 1, 2}), 30 + c.size(40), 20 + c.size(20), channels};
  const ValueId x = c.input(c.encoding(c.byte_type()), shape);
  const ValueId wide =
      block_convolution(c, x, {hidden, window.size[0], window.size[1], channels}, window);
  const ValueId filtered = block_convolution(c, wide, {hidden, 3, 3, 1});
  c.finish(block_convolution(c, filtered, {c.size(20), 1, 1, hidden}));
}

// Expand, depthwise and project, with activations between and the input added back.
void residual_block_case(Case& c) {
  const DType dtype = c.byte_type();
  const std::int64_t channels = c.size(24);
  const std::int64_t hidden = 1 + c.size(80);
  const auto convolve = [&](ValueId x, const Shape& shape) {
    return block_convolution(c, x, shape);
  };
  const Shape shape{c.random.pick({1, 1, 2}), c.size(33), c.size(12), channels};
  const ValueId x = c.input(c.encoding(dtype), shape);
  const std::int64_t size = c.random.pick({3, 3, 5});
  const ValueId expanded = convolve(x, {hidden, 1, 1, channels});
  const ValueId y = convolve(convolve(expanded, {hidden, size, size, 1}), {channels, 1, 1, hidden});
  const Binary join{c.random.pick({BinaryOp::add, BinaryOp::subtract, BinaryOp::multiply}),
                    random_clamp(c.random)};
  const ValueIds operands = c.random.flip() ? ValueIds{x, y} : ValueIds{y, x};
  c.finish(c.add(join, operands, c.encoding(dtype)));
  if (c.random.integer(0, 7) == 0) c.finish(expanded);
}

}  // namespace kvant::core::testing
