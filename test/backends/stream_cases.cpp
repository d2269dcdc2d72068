#include <cstring>
#include <numeric>

#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/normalization.h"
#include "layers/nn/pooling.h"
#include "layers/nn/recurrent.h"
#include "layers/nn/resize.h"
#include "layers/nn/sampling.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/concat.h"
#include "layers/shape/transpose.h"
#include "tensor/summation.h"
#include "test/backends/cases.h"

namespace kvant::core::testing {
namespace {

Shape image_shape(Case& c, std::int64_t extent, std::int64_t channels) {
  return {c.random.pick({1, 1, 2}), c.size(extent), c.size(extent), c.size(channels)};
}

Shape with_some_ones(Case& c, const Shape& shape) {
  Ints dims = shape.dims();
  for (std::int64_t& size : dims) size = c.random.flip() ? 1 : size;
  return dims;
}

// An input that, if it is floats, now and then holds values that are easy to get wrong.
ValueId awkward_input(Case& c, const Encoding& encoding, const Shape& shape) {
  const ValueId x = c.input(encoding, shape);
  for (int i = 0; encoding.dtype == DType::float32 && i < 6 && c.random.integer(0, 3) != 0; ++i) {
    c.inputs.back().data<float>()[c.random.integer(0, shape.count() - 1)] = c.random.pick(
        {0.0F, -0.0F, 1e-41F, 100.0F, -100.0F, 3e38F, infinity, -infinity, not_a_number()});
  }
  return x;
}

Encoding mostly_like(Case& c, const Encoding& input, bool same_parameters) {
  if (c.random.integer(0, 4) == 0) return c.encoding(c.any_type());
  return same_parameters ? input : c.encoding(input.dtype);
}

}  // namespace

void binary_case(Case& c) {
  const Shape shape =
      c.random.integer(0, 9) == 0 ? Shape{2, c.random.integer(2040, 4200)} : image_shape(c, 12, 70);
  const Encoding a = c.encoding(c.any_type());
  const Encoding b = mostly_like(c, a, false);
  const auto op = static_cast<BinaryOp>(c.random.integer(
      0, static_cast<int>(c.random.flip() ? BinaryOp::multiply : BinaryOp::truncated_remainder)));
  const Shape b_shape = c.random.flip() ? shape : with_some_ones(c, shape);
  const ValueIds operands = {
      awkward_input(c, a, c.random.flip() ? shape : with_some_ones(c, shape)),
      c.random.flip() ? c.constant(b, b_shape) : awkward_input(c, b, b_shape)};
  const Clamp clamp = c.random.flip() ? Clamp{} : Clamp{-0.5F, 1};
  c.finish(c.add(Binary{op, clamp}, operands, mostly_like(c, a, false)));
}

void unary_case(Case& c) {
  const Encoding input = c.encoding(c.any_type(), 10);
  ValueId x = awkward_input(c, input, {c.size(c.random.flip() ? 140 : 5000)});
  for (std::int64_t layers = c.random.integer(1, 3); layers > 0; --layers) {
    const UnaryFunction function{static_cast<UnaryOp>(c.random.integer(0, unary_op_count - 1)),
                                 c.random.real(-1, 1), c.random.real(1, 2)};
    const Layer layer = c.random.integer(0, 3) == 0 ? Layer(Convert{}) : Layer(Unary{function});
    x = c.add(layer, {x}, c.encoding(c.any_type()));
  }
  c.finish(x);
}

void pooling_case(Case& c) {
  Pooling layer{.kind = c.random.pick({Pooling::Kind::max, Pooling::Kind::average}),
                .round_up = c.random.flip(),
                .count_padding = c.random.flip()};
  Ints shape = image_shape(c, 14, c.random.pick({70, 70, 70, 280})).dims();
  if (c.random.integer(0, 3) == 0) shape.insert(shape.begin() + 1, c.size(4));
  for (std::size_t axis = 1; axis + 1 < shape.size(); ++axis) {
    Window& window = layer.window;
    window.size.push_back(c.random.integer(1, 5));
    window.strides.push_back(c.random.integer(1, 3));
    window.dilations.push_back(c.random.pick({1, 1, 1, 2}));
    window.pads_before.push_back(c.random.pick({0, 1, 2}));
    window.pads_after.push_back(c.random.pick({0, 1, 2}));
    shape[axis] = max(shape[axis], window.size.back() * window.dilations.back());
  }
  if (c.random.flip()) layer.clamp = {-0.25F, 1};
  const Encoding input = c.encoding(c.any_type());
  const ValueId x = awkward_input(c, input, shape);
  c.finish(c.add(layer, {x}, mostly_like(c, input, c.random.integer(0, 3) != 0)));
}

void reduce_case(Case& c) {
  const Encoding input = c.encoding(c.any_type());
  const bool finds_place = c.random.integer(0, 2) == 0;
  const bool is_plain = finds_place && is_8_bit(input.dtype) && c.random.integer(0, 3) == 0;
  const ValueId x = awkward_input(c, is_plain ? Encoding{input.dtype} : input,
                                  image_shape(c, 9, c.random.pick({70, 70, 600})));
  // As after a ReLU, where the first of many zeros counts.
  if (input.dtype == DType::float32 && c.random.flip()) {
    const float sign = c.random.pick({1.0F, -1.0F});
    for (float& value : std::span(c.inputs[0].data<float>(), c.inputs[0].count()))
      if (value * sign > 0) value = c.random.pick({0.0F, -0.0F});
  }
  if (finds_place) {
    const ArgExtreme layer{c.random.pick({-1, -1, 1}), c.random.flip(), false, c.random.flip()};
    return c.finish(c.add(layer, {x}, {c.random.pick({DType::int32, DType::int64})}));
  }
  const Reduce layer{
      c.random.pick({Reduce::Kind::mean, Reduce::Kind::sum, Reduce::Kind::max, Reduce::Kind::min}),
      c.random.pick<Ints>({{1, 2}, {1, 2}, {3}, {2}, {2, 3}, {0, 2}, {1, 3}, {0, 2, 3}}),
      c.random.flip()};
  c.finish(c.add(layer, {x}, mostly_like(c, input, layer.kind == Reduce::Kind::max)));
}

void mask_case(Case& c) {
  const Shape shape =
      c.random.integer(0, 9) == 0 ? Shape{2, c.random.integer(2040, 4200)} : image_shape(c, 9, 70);
  const auto wide_type = [&] {
    return Encoding{c.random.pick({DType::float32, DType::int32, DType::int64})};
  };
  if (c.random.integer(0, 2) == 0) {
    const Encoding from{c.random.pick({DType::uint8, DType::int32, DType::int64, DType::float32})};
    const Encoding to =
        is_float(from.dtype) ? Encoding{c.random.pick({DType::int32, DType::int64})} : wide_type();
    return c.finish(c.add(Cast{}, {awkward_input(c, from, shape)}, to));
  }
  const Encoding type = wide_type();
  const ValueId a = awkward_input(c, type, c.random.flip() ? shape : with_some_ones(c, shape));
  const ValueId b = awkward_input(c, type, c.random.flip() ? shape : with_some_ones(c, shape));
  std::memcpy(c.inputs[1].data(), c.inputs[0].data(),
              bits_of(type.dtype) / 8);  // so that some are equal
  const Compare layer{
      static_cast<Compare::Op>(c.random.integer(0, static_cast<int>(Compare::Op::greater_equal)))};
  const ValueId mask = c.add(layer, {a, b}, {DType::boolean});
  c.finish(c.random.flip() ? mask : c.add(Cast{}, {mask}, wide_type()));
}

void dynamic_quantize_case(Case& c) {
  const ValueIds outputs = {c.graph.add_value(DType::uint8), c.graph.add_value(DType::float32),
                            c.graph.add_value(DType::uint8)};
  c.graph.add_node(DynamicQuantize{}, {awkward_input(c, {}, image_shape(c, 9, 70))}, outputs);
  for (const ValueId id : outputs) c.graph.add_output(text("y", id), id);
}

void softmax_case(Case& c) {
  const Encoding input = c.encoding(c.any_type(), 20);
  const ValueId x = awkward_input(c, input, image_shape(c, 5, c.random.pick({140, 140, 400})));
  const Softmax layer{c.random.pick({-1, -1, 1, 2}), c.random.integer(0, 4) == 0,
                      c.random.pick({1.0F, 0.3F, 12.0F}), c.random.integer(0, 3) == 0};
  c.finish(c.add(layer, {x}, c.encoding(c.any_type(), 1)));
}

void normalization_case(Case& c) {
  using Kind = Normalization::Kind;
  const Shape shape = image_shape(c, 5, 140);
  const Encoding input = c.encoding(c.any_type());
  ValueIds operands = {awkward_input(c, input, shape)};
  for (int i = 0; i < 2; ++i) {
    const Shape term = c.random.flip() ? Shape{shape[-1]} : with_some_ones(c, shape);
    operands.push_back(c.random.integer(0, 3) == 0 ? no_value
                                                   : c.constant(c.encoding(c.any_type()), term));
  }
  const Normalization layer{c.random.pick({Kind::standard, Kind::standard, Kind::rms, Kind::l2}),
                            c.random.pick({-1, -1, -2})};
  c.finish(c.add(layer, operands, mostly_like(c, input, false)));
}

// Of several blocks, and at or around their ends.
void long_sum_case(Case& c) {
  const bool in_lanes = c.random.flip();
  const std::int64_t length = c.random.integer(1, 9) * sum_block * (in_lanes ? sum_lanes : 1) +
                              c.random.pick({-17, -1, 0, 0, 1, 23});
  const ValueId x = c.input({}, in_lanes ? Shape{2, length} : Shape{1, 2, length, c.size(9)});
  const Window window{{c.random.pick({1, 2}), length - 1}};
  const Layer layer =
      in_lanes ? c.random.pick<Layer>({Softmax{}, Normalization{}})
               : c.random.pick<Layer>(
                     {Pooling{Pooling::Kind::average, window}, Reduce{Reduce::Kind::mean, {1, 2}},
                      Reduce{Reduce::Kind::sum, {2}}, Reduce{Reduce::Kind::mean, {2, 3}}});
  c.finish(c.add(layer, {x}, {}));
}

void recurrent_case(Case& c) {
  using Kind = RecurrentCell::Kind;
  using Dynamic = GemmOptions::Dynamic;
  const Recurrent layer{
      .cell = {.kind = c.random.pick({Kind::lstm, Kind::gru, Kind::rnn}),
               .reset_after = c.random.flip()},
      .reverse = c.random.flip(),
      .batch_first = c.random.flip(),
      .dynamic = c.random.pick({Dynamic::off, Dynamic::per_tensor, Dynamic::per_row})};
  const Shape x{c.size(5), c.size(5), c.size(40)};
  const std::int64_t units = c.size(20);
  const std::int64_t rows = layer.cell.gates() * units;
  const Encoding weights = c.encoding(c.random.pick({DType::float32, DType::int8}), 1);
  const Encoding state = c.encoding(c.any_type(), 2);
  ValueIds outputs = {c.graph.add_value(state.dtype, state.quant),
                      c.graph.add_value(state.dtype, state.quant)};
  if (layer.cell.kind == Kind::lstm) outputs.push_back(c.graph.add_value(DType::float32));
  c.graph.add_node(layer,
                   {c.input(c.encoding(c.any_type()), x), c.constant(weights, {rows, x[2]}),
                    c.constant(weights, {rows, units}), c.constant({}, {rows})},
                   outputs);
  for (const ValueId id : outputs) c.graph.add_output(text(id), id);
}

void resize_case(Case& c) {
  const Shape shape = image_shape(c, 8, 40);
  Resize layer{c.random.pick({Resize::Mode::nearest, Resize::Mode::linear}),
               static_cast<Resize::Grid>(c.random.integer(0, 5)),
               static_cast<Resize::Nearest>(c.random.integer(0, 3))};
  layer.exact_places = c.random.flip();
  layer.axes = c.random.pick<Ints>({{1, 2}, {1, 2}, {2, 3}, {1}});
  for (const std::int64_t axis : layer.axes)
    layer.sizes.push_back(c.random.flip() ? 2 * shape[axis] : c.size(20));
  const Encoding input = c.encoding(c.any_type());
  const ValueId x = awkward_input(c, input, shape);
  c.finish(c.add(layer, {x}, mostly_like(c, input, c.random.flip())));
}

void sampling_case(Case& c) {
  const std::int64_t batch = c.random.pick({1, 2});
  const ValueId x = c.input(c.encoding(c.any_type()), {batch, c.size(9), c.size(9), c.size(40)});
  if (c.random.flip()) {
    const GridSample layer{static_cast<GridSample::Mode>(c.random.integer(0, 2)),
                           static_cast<GridSample::Padding>(c.random.integer(0, 2)),
                           static_cast<GridSample::Units>(c.random.integer(0, 2))};
    const ValueId grid = c.input({}, {batch, c.size(20), c.size(9), 2});
    return c.finish(c.add(layer, {x, grid}, c.encoding(c.any_type())));
  }
  const RoiAlign layer{c.size(4), c.size(4),       c.random.integer(0, 3),
                       4,         c.random.flip(), c.random.flip()};
  Ints items(c.size(9));
  for (std::int64_t& item : items) item = c.random.integer(0, batch - 1);
  const ValueId boxes = c.input({}, {std::ssize(items), 4});
  const ValueId listed =
      c.graph.add_constant(Tensor::of_ints(DType::int64, {std::ssize(items)}, items));
  c.finish(c.add(layer, {x, boxes, listed}, c.encoding(c.any_type())));
}

void movement_case(Case& c) {
  const Encoding encoding = c.encoding(c.any_type());
  const Shape shape{c.random.pick({1, 2}), c.random.flip() ? 3 : c.size(20), c.size(20),
                    c.size(70)};
  const std::int64_t axis = c.random.integer(0, 3);
  const ValueIds parts = {c.input(encoding, shape), c.input(encoding, shape.with(axis, c.size(6)))};
  const ValueId x = c.random.flip() ? parts[0] : c.add(Concat{axis}, parts, encoding);
  Ints order(4);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 3; i > 0; --i) std::swap(order[i], order[c.random.integer(0, i)]);
  c.finish(c.add(Transpose{c.random.flip() ? order : Ints{0, 2, 3, 1}}, {x}, encoding));
}

}  // namespace kvant::core::testing
