#include "layers/math/fourier.h"
#include "layers/math/mel_matrix.h"
#include "layers/shape/reshape.h"
#include "serialization/onnx/operators.h"

// Fourier transforms, and the windows and filters that go with them.
namespace kvant::core::onnx {
namespace {

void translate_dft(Translation& node) {
  const bool has_axis_input = node.opset() >= 20;
  const Fourier layer{.axis = has_axis_input ? -2 : node.integer("axis", 1),
                      .inverse = node.flag("inverse"),
                      .one_sided = node.flag("onesided")};
  const ValueId x = node.input(0);
  const ValueId axis = has_axis_input ? node.optional_input(2) : no_value;
  node.give(node.with_rank(node.add(layer, {x, node.optional_input(1), axis}), node.rank(x)));
}

void translate_stft(Translation& node) {
  const ValueIds inputs = {node.input(0), node.input(1), node.optional_input(2),
                           node.optional_input(3)};
  const ShortTimeFourier layer{.one_sided = node.flag("onesided", true)};
  node.give(node.with_rank(node.add(layer, inputs), 4));
}

// The sum of cosines a0 - a1 cos(x) + a2 cos(2x), for x from 0 to 2 pi.
void give_cosine_window(Translation& node, float a0, float a1, float a2 = 0) {
  const ValueId size = node.add(Reshape{}, {cast(node, node.input(0), DType::int64)});
  ValueId period = cast(node, size, DType::float32);
  if (!node.flag("periodic", true))
    period = binary(node, BinaryOp::subtract, period, node.scalar(1));
  const ValueId step =
      binary(node, BinaryOp::divide, node.scalar(static_cast<float>(2 * math::pi)), period);
  const ValueId angles =
      binary(node, BinaryOp::multiply, cast(node, count_up_to(node, size), DType::float32), step);
  const auto term = [&](float multiple, float weight) {
    return times(node, unary(node, {UnaryOp::cos}, times(node, angles, multiple)), weight);
  };
  ValueId window = binary(node, BinaryOp::subtract, node.scalar(a0), term(1, a1));
  if (a2 != 0) window = binary(node, BinaryOp::add, window, term(2, a2));
  give_as_type(node, node.with_rank(window, 1), node.integer("output_datatype", 1));
}

void translate_mel_matrix(Translation& node) {
  const ValueId matrix = node.add(MelMatrix{}, node.all_inputs(), DType::float32);
  give_as_type(node, node.with_rank(matrix, 2), node.integer("output_datatype", 1));
}

}  // namespace

std::span<const Operator> signal_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"BlackmanWindow", integers,
       [](Translation& node) { give_cosine_window(node, 0.42F, 0.5F, 0.08F); }},
      {"DFT", floats, translate_dft},
      {"HammingWindow", integers,
       [](Translation& node) { give_cosine_window(node, 25.0F / 46, 21.0F / 46); }},
      {"HannWindow", integers, [](Translation& node) { give_cosine_window(node, 0.5F, 0.5F); }},
      {"MelWeightMatrix", integers, translate_mel_matrix},
      {"STFT", floats, translate_stft},
  };
  return list;
}

}  // namespace kvant::core::onnx
