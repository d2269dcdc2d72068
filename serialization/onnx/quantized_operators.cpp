#include <algorithm>

#include "layers/math/reduce.h"
#include "layers/nn/matmul.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/linear_quantization.h"
#include "layers/shape/reshape.h"
#include "layers/shape/slice.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"

// A QLinear operator is translated as its float operator between dequantizing and quantizing;
// lowering then makes the integer layer, as it does for a QDQ graph.
namespace kvant::core::onnx {
namespace {

// The reals of input `codes`, whose scale and zero point are the two inputs after it.
ValueId floats_at(Translation& node, std::size_t codes, ParameterLayout layout = {}) {
  const ValueIds inputs = {node.input(codes), node.input(codes + 1),
                           node.optional_input(codes + 2)};
  return node.with_rank(node.add(DequantizeLinear{layout}, inputs, DType::float32),
                        node.rank(inputs[0]));
}

// An output's scale and zero point.
class OutputCodes {
 public:
  OutputCodes(Translation& node, std::size_t scale, DType usual)
      : node_(node),
        scale_(node.input(scale)),
        zero_point_(node.optional_input(scale + 1)),
        dtype_(zero_point_ == no_value ? usual : node[zero_point_].dtype) {}

  DType dtype() const { return dtype_; }
  void give(ValueId reals, ParameterLayout layout = {}) const {
    const ValueId codes = node_.add(QuantizeLinear{layout}, {reals, scale_, zero_point_}, dtype_);
    node_.give(node_.with_rank(codes, node_.rank(reals)));
  }
  void give_result_of(std::string_view name, ValueIds reals) const {
    node_.replace_inputs(std::move(reals));
    translate_as(name, node_);
    give(node_.outputs()[0]);
  }

 private:
  Translation& node_;
  ValueId scale_;
  ValueId zero_point_;
  DType dtype_;
};

OutputCodes codes_like_input(Translation& node, std::size_t scale) {
  return {node, scale, node[node.input(0)].dtype};
}

ParameterLayout read_layout(Translation& node) {
  return {node.integer("axis", 1), node.integer("block_size", 0)};
}

// Input 1, the scales, in a shape that broadcasts against input 0.
ValueId spread_scales(Translation& node, ParameterLayout layout) {
  const ValueId scales = cast(node, node.input(1), DType::float32);
  if (known_scalar(node, scales))
    return node.constant(node[scales].constant.value_or(Tensor()).reshaped({}));
  const ValueId ones =
      node.add(Expand{}, {node.scalar(1, DType::int8), sizes_of(node, node.input(0))});
  return node.with_rank(node.add(DequantizeLinear{layout}, {ones, scales}, DType::float32),
                        node.rank(node.input(0)));
}

void expect_no_zero_point(Translation& node) {
  const ValueId zero_point = node.optional_input(2);
  if (zero_point == no_value) return;
  const auto& given = node[zero_point].constant;
  if (!given || std::ranges::count(given->to_floats(), 0.0F) != given->count())
    node.refuse("a zero point of floats that is not a constant 0");
}

// 8-bit and 4-bit floats are held as float32.
void quantize_to_floats(Translation& node, FloatType type, ValueId scales) {
  const ValueId steps =
      binary(node, BinaryOp::divide, cast(node, node.input(0), DType::float32), scales);
  const RoundFloat rounding{small_format(type).value_or(RoundFloat::Format::e4m3fn),
                            node.flag("saturate", true)};
  node.give(node.with_rank(node.add(rounding, {steps}), node.rank(steps)));
  node.set_precision(0, {type});
}

void dequantize_floats(Translation& node, ValueId scales) {
  require(small_format(node.precision(0).type).has_value(), "its input is ",
          node[node.input(0)].dtype, "; expected codes");
  node.give(binary(node, BinaryOp::multiply, node.input(0), scales));
  node.set_precision(0, node.precision(1));
}

void translate_quantize(Translation& node) {
  node.accept("saturate");                   // about 8-bit floats
  node.expect("precision", {0, 1, 10, 16});  // the division is in float32 for all
  const std::int64_t named = node.integer("output_dtype", 0);
  const FloatType type = named == 0 ? node.precision(2).type : float_type(named);
  if (small_format(type)) {
    expect_no_zero_point(node);
    return quantize_to_floats(node, type, spread_scales(node, read_layout(node)));
  }
  const OutputCodes output(node, 1, named == 0 ? DType::uint8 : computed_type(named));
  require(named == 0 || computed_type(named) == output.dtype(),
          "its output_dtype is not its zero point's type");
  output.give(cast(node, node.input(0), DType::float32), read_layout(node));
  if (type != FloatType::two_bits) return;
  const float lowest = output.dtype() == DType::int4 ? -2 : 0;
  node.give(unary(node, {UnaryOp::clamp, lowest, lowest + 3}, node.outputs()[0]));
  node.set_precision(0, {type});
}

void translate_dequantize(Translation& node) {
  node.expect("output_dtype", {0, 1, 10, 16});
  node.set_precision(0, node.precision(1));
  if (is_float(node[node.input(0)].dtype)) {
    expect_no_zero_point(node);
    dequantize_floats(node, spread_scales(node, read_layout(node)));
  } else {
    node.give(floats_at(node, 0, read_layout(node)));
  }
  if (const std::int64_t named = node.integer("output_dtype", 0); named != 0) {
    node.set_precision(0, {float_type(named)});
  }
}

// The codes of input 0, their scale and their zero point.
ValueIds quantize_dynamically(Translation& node) {
  ValueIds outputs = node.add_many(DynamicQuantize{}, {node.input(0)},
                                   {DType::uint8, DType::float32, DType::uint8});
  node.with_rank(outputs[0], node.rank(node.input(0)));
  node.with_rank(outputs[2], 0);
  return outputs;
}

void translate_dynamic_quantize(Translation& node) {
  const ValueIds outputs = quantize_dynamically(node);
  for (std::size_t i = 0; i < outputs.size(); ++i) node.give(outputs[i], i);
}

// An int32 bias counts in steps of the product of the operands' scales, inputs 1 and 4.
ValueId bias_at(Translation& node, std::size_t index, std::int64_t axis, float factor = 1) {
  const ValueId bias = node.optional_input(index);
  if (bias == no_value) return no_value;
  const ValueId scale =
      times(node, binary(node, BinaryOp::multiply, node.input(1), node.input(4)), factor);
  return node.add(DequantizeLinear{{axis}}, {bias, scale}, DType::float32);
}

void translate_qlinear_conv(Translation& node) {
  codes_like_input(node, 6).give_result_of(
      "Conv", {floats_at(node, 0), floats_at(node, 3, {0}), bias_at(node, 8, 0)});
}

void translate_qlinear_matmul(Translation& node) {
  codes_like_input(node, 6).give_result_of("MatMul",
                                           {floats_at(node, 0, {-2}), floats_at(node, 3, {-1})});
}

void translate_qgemm(Translation& node) {
  const ValueIds reals = {floats_at(node, 0), floats_at(node, 3, {node.flag("transB") ? 0 : 1}),
                          bias_at(node, 6, -1, node.real("alpha", 1))};
  if (node.optional_input(7) != no_value) {
    return codes_like_input(node, 7).give_result_of("Gemm", reals);
  }
  node.replace_inputs(reals);
  translate_as("Gemm", node);
}

void qlinear_of_one(Translation& node, std::string_view name) {
  codes_like_input(node, 3).give_result_of(name, {floats_at(node, 0)});
}

void qlinear_of_two(Translation& node, std::string_view name) {
  codes_like_input(node, 6).give_result_of(name, {floats_at(node, 0), floats_at(node, 3)});
}

void translate_qlinear_average_pool(Translation& node) {
  if (!node.flag("channels_last")) return qlinear_of_one(node, "AveragePool");
  const int rank = convolution_rank(node, node.input(0), no_value);
  codes_like_input(node, 3).give_result_of("AveragePool",
                                           {to_channels_first(node, floats_at(node, 0), rank)});
  node.give(to_channels_last(node, node.outputs()[0], rank));
}

void translate_qlinear_global_average_pool(Translation& node) {
  if (!node.flag("channels_last")) return qlinear_of_one(node, "GlobalAveragePool");
  const ValueId x = floats_at(node, 0);
  const ValueId last = sizes_of(node, sizes_of(node, x, 1));
  const ValueId axes = node.add(Slice{{1}, {INT32_MAX}}, {count_up_to(node, last)});
  codes_like_input(node, 3).give(node.add(Reduce{Reduce::Kind::mean}, {x, axes}));
}

void translate_qlinear_concat(Translation& node) {
  ValueIds parts;
  for (std::size_t i = 2; i < node.input_count(); i += 3) parts.push_back(floats_at(node, i));
  OutputCodes(node, 0, node[node.input(2)].dtype).give_result_of("Concat", parts);
}

void translate_qlinear_softmax(Translation& node) {
  const Softmax layer{.axis = node.integer("axis", -1),
                      .through_last_axis = node.integer("opset") < 13};
  codes_like_input(node, 3).give(node.add(layer, {floats_at(node, 0)}));
}

void translate_qlinear_where(Translation& node) {
  OutputCodes(node, 7, node[node.input(1)].dtype)
      .give_result_of("Where", {node.input(0), floats_at(node, 1), floats_at(node, 4)});
}

// An operand of an integer product, less its zero point. A list of zero points runs along the
// axis that has `axes_after` it.
ValueId centred(Translation& node, ValueId codes, ValueId zero_point, int axes_after) {
  const DType dtype = node[codes].dtype;
  require(is_8_bit(dtype) && (zero_point == no_value || node[zero_point].dtype == dtype),
          "its operands must be int8 or uint8, with zero points of their own types");
  if (zero_point == no_value) return codes;
  const Value& given = node[zero_point];
  const std::optional<int> rank = node.rank(codes);
  if (given.constant && given.shape.rank() <= 1 &&
      (given.count() == 1 || (given.count() > 1 && rank > axes_after))) {
    const Ints zeros = given.constant->to_ints();
    const QuantParams::ZeroPoints list(zeros.begin(), zeros.end());
    const QuantParams params =
        list.size() == 1 ? QuantParams::per_tensor(1, list[0])
                         : QuantParams::per_axis(rank.value_or(0) - 1 - axes_after,
                                                 QuantParams::Scales(list.size(), 1), list);
    return node.add(Reinterpret{}, {codes}, {dtype, params});
  }
  if (axes_after > 0 && node.rank(zero_point).value_or(1) == 1) {
    const ValueId sizes = sizes_of(node, zero_point);
    const ValueId is_list =
        compared(node, Compare::Op::equal, sizes_of(node, sizes), node.list({1}));
    const ValueId added =
        node.add(Select{}, {is_list, node.list({axes_after}), node.list({0})}, DType::int64);
    zero_point = reshaped(node, zero_point, {sizes, node.add(Expand{}, {node.list({1}), added})});
  }
  return node.add(Binary{BinaryOp::subtract}, {codes, zero_point}, DType::int16);
}

void translate_matmul_integer(Translation& node) {
  const ValueIds operands = {centred(node, node.input(0), node.optional_input(2), 1),
                             centred(node, node.input(1), node.optional_input(3), 0)};
  node.give(node.add(MatMul{}, operands, DType::int32));
}

void translate_conv_integer(Translation& node) {
  const int rank = convolution_rank(node, node.input(0), node.input(1));
  const ValueIds operands = {
      centred(node, to_channels_last(node, node.input(0), rank), node.optional_input(2), 0),
      centred(node, to_channels_last(node, node.input(1), rank), node.optional_input(3), rank - 1)};
  node.give(
      to_channels_first(node, node.add(read_convolution(node), operands, DType::int32), rank));
}

void translate_matmul_integer_to_float(Translation& node) {
  node.give(scaled_integer_product(
      node, {node.input(0), node.input(1), node.input(2), node.input(3), node.optional_input(4),
             node.optional_input(5), node.optional_input(6)}));
}

void translate_dynamic_quantize_matmul(Translation& node) {
  const ValueIds left = quantize_dynamically(node);
  node.give(scaled_integer_product(node, {left[0], node.input(1), left[1], node.input(2), left[2],
                                          node.optional_input(3), node.optional_input(4)}));
}

}  // namespace

ValueId scaled_integer_product(Translation& node, const ValueIds& inputs) {
  const ValueIds operands = {centred(node, inputs[0], inputs[4], 1),
                             centred(node, inputs[1], inputs[5], 0)};
  const ValueId sums = cast(node, node.add(MatMul{}, operands, DType::int32), DType::float32);
  const ValueId scale = binary(node, BinaryOp::multiply, inputs[2], inputs[3]);
  const ValueId product = binary(node, BinaryOp::multiply, sums, scale);
  return inputs[6] == no_value ? product : binary(node, BinaryOp::add, product, inputs[6]);
}

std::span<const Operator> quantized_operators() {
  using enum Operator::Takes;
  static constexpr Operator list[] = {
      {"ConvInteger", integers, translate_conv_integer},
      {"DequantizeLinear", numbers, translate_dequantize},
      {"DynamicQuantizeLinear", floats, translate_dynamic_quantize},
      {"MatMulInteger", integers, translate_matmul_integer},
      {"QLinearConv", integers, translate_qlinear_conv},
      {"QLinearMatMul", integers, translate_qlinear_matmul},
      {"QuantizeLinear", numbers, translate_quantize},
      {"com.microsoft.DequantizeLinear", integers, translate_dequantize},
      {"com.microsoft.DynamicQuantizeMatMul", floats, translate_dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", integers, translate_matmul_integer_to_float},
      {"com.microsoft.QGemm", integers, translate_qgemm},
      {"com.microsoft.QLinearAdd", integers,
       [](Translation& node) { qlinear_of_two(node, "Add"); }},
      {"com.microsoft.QLinearAveragePool", integers, translate_qlinear_average_pool},
      {"com.microsoft.QLinearConcat", anything, translate_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", integers, translate_qlinear_global_average_pool},
      {"com.microsoft.QLinearLeakyRelu", integers,
       [](Translation& node) { qlinear_of_one(node, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", integers,
       [](Translation& node) { qlinear_of_two(node, "Mul"); }},
      {"com.microsoft.QLinearSigmoid", integers,
       [](Translation& node) { qlinear_of_one(node, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", integers, translate_qlinear_softmax},
      {"com.microsoft.QLinearWhere", booleans, translate_qlinear_where},
      {"com.microsoft.QuantizeLinear", floats, translate_quantize},
      {"trt.TRT_FP8DequantizeLinear", floats,
       [](Translation& node) { dequantize_floats(node, node.input(1)); }},
      {"trt.TRT_FP8QuantizeLinear", floats,
       [](Translation& node) { quantize_to_floats(node, FloatType::e4m3fn, node.input(1)); }},
  };
  return list;
}

}  // namespace kvant::core::onnx
