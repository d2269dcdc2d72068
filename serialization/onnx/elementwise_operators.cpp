#include "layers/math/bitwise.h"
#include "layers/math/compare.h"
#include "layers/math/unary.h"
#include "layers/quant/convert.h"
#include "layers/shape/tile.h"
#include "serialization/onnx/operators.h"

namespace kvant::core::onnx {
namespace {

void check_same_type(const Translation& node, ValueId a, ValueId b) {
  require(node[a].dtype == node[b].dtype, "its inputs are ", node[a].dtype, " and ", node[b].dtype,
          "; expected one type");
}

ValueId fold_inputs(Translation& node, BinaryOp op, const ValueIds& inputs) {
  ValueId total = inputs[0];
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    if (op != BinaryOp::power) check_same_type(node, total, inputs[i]);
    total = binary(node, op, total, inputs[i]);
  }
  return total;
}

template <BinaryOp op>
void of_two(Translation& node) {
  node.give(fold_inputs(node, op, {node.input(0), node.input(1)}));
}

template <BinaryOp op>
void of_all(Translation& node) {
  node.give(fold_inputs(node, op, node.all_inputs()));
}

template <UnaryOp op>
void of_one(Translation& node) {
  node.give(Unary{{op}});
}

template <Compare::Op op>
void comparison(Translation& node) {
  check_same_type(node, node.input(0), node.input(1));
  node.give(compared(node, op, node.input(0), node.input(1)));
}

void give_bitwise(Translation& node, Bitwise::Op op) { node.give(Bitwise{op}, 2); }

template <Bitwise::Op op>
void of_bits(Translation& node) {
  give_bitwise(node, op);
}

void translate_bit_shift(Translation& node) {
  require(node.has("direction"), "it has no direction");
  const bool to_left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  give_bitwise(node, to_left ? Bitwise::Op::shift_left : Bitwise::Op::shift_right);
}

void translate_shrink(Translation& node) {
  const ValueId x = cast(node, node.input(0), DType::float32);
  const float limit = node.real("lambd", 0.5F);
  const ValueId bias = node.scalar(node.real("bias", 0));
  const auto beyond = [&](Compare::Op side, float edge, BinaryOp inward, ValueId otherwise) {
    const ValueId is_beyond = compared(node, side, x, node.scalar(edge));
    return node.add(Select{}, {is_beyond, binary(node, inward, x, bias), otherwise},
                    DType::float32);
  };
  const ValueId upper = beyond(Compare::Op::greater, limit, BinaryOp::subtract, node.scalar(0));
  const ValueId shrunk = beyond(Compare::Op::less, -limit, BinaryOp::add, upper);
  node.give(cast(node, shrunk, node[node.input(0)].dtype));
}

void translate_mean(Translation& node) {
  const ValueId sum = fold_inputs(node, BinaryOp::add, node.all_inputs());
  node.give(
      binary(node, BinaryOp::divide, sum, node.scalar(static_cast<float>(node.input_count()))));
}

void translate_mod(Translation& node) {
  const BinaryOp op = node.flag("fmod") ? BinaryOp::truncated_remainder : BinaryOp::floor_remainder;
  node.give(fold_inputs(node, op, {node.input(0), node.input(1)}));
}

void translate_clip(Translation& node) {
  UnaryFunction clamp{UnaryOp::clamp, -infinity, infinity};
  if (node.opset() < 11) {
    return node.give(
        Unary{{clamp.op, node.real("min", clamp.alpha), node.real("max", clamp.beta)}});
  }
  ValueId x = node.input(0);
  const ValueId lowest = node.optional_input(1);
  const ValueId highest = node.optional_input(2);
  const auto is_known = [&](ValueId id) { return id == no_value || known_scalar(node, id); };
  if (node[x].is_real() && is_known(lowest) && is_known(highest)) {
    clamp.alpha = known_scalar(node, lowest).value_or(clamp.alpha);
    clamp.beta = known_scalar(node, highest).value_or(clamp.beta);
    return node.give(Unary{clamp});
  }
  if (lowest != no_value) x = fold_inputs(node, BinaryOp::maximum, {x, lowest});
  node.give(highest == no_value ? x : fold_inputs(node, BinaryOp::minimum, {x, highest}));
}

void give_cast(Translation& node, ValueId x, DType dtype, FloatType type) {
  node.set_precision(0, {type});
  if (type == FloatType::two_bits) node.refuse("a result of 2 bits");
  if (const auto format = small_format(type)) {
    const RoundFloat rounding{*format, node.flag("saturate", true)};
    return node.give(node.with_rank(node.add(rounding, {cast(node, x, dtype)}), node.rank(x)));
  }
  if (type != FloatType::float16 && type != FloatType::bfloat16)
    return node.give(cast(node, x, dtype));
  const ValueId rounded = node.add(Convert{}, {cast(node, x, dtype)},
                                   type == FloatType::float16 ? DType::float16 : DType::bfloat16);
  node.give(node.add(Convert{}, {rounded}, DType::float32));
}

void translate_cast(Translation& node) {
  node.accept("saturate");  // these two are about 8-bit floats
  node.accept("round_mode");
  const std::int64_t to = node.integer("to");
  give_cast(node, node.input(0), computed_type(to), float_type(to));
}

void translate_cast_like(Translation& node) {
  node.accept("saturate");
  node.accept("round_mode");
  give_cast(node, node.input(0), node[node.input(1)].dtype, node.precision(1).type);
}

void translate_dropout(Translation& node) {
  node.accept("ratio");  // these three matter only in training
  node.accept("seed");
  node.optional_input(1);
  const ValueId training = node.optional_input(2);
  if (training != no_value && known_scalar(node, training) != 0.0F) node.refuse("training mode");
  node.give(node.input(0));
  if (!node.wants_output(1)) return;
  const ValueId kept = node.scalar(1, node.opset() < 10 ? DType::float32 : DType::boolean);
  node.give(node.add(Expand{}, {kept, sizes_of(node, node.input(0))}), 1);
}

void translate_is_inf(Translation& node) {
  const auto is = [&](const char* attribute, float value) {
    const ValueId wanted = node.scalar(node.flag(attribute, true) ? value : not_a_number());
    return compared(node, Compare::Op::equal, node.input(0), wanted);
  };
  const ValueId negative = is("detect_negative", -infinity);
  node.give(compared(node, Compare::Op::either, negative, is("detect_positive", infinity)));
}

void translate_is_nan(Translation& node) {
  node.give(compared(node, Compare::Op::not_equal, node.input(0), node.input(0)));
}

void translate_not(Translation& node) {
  node.give(compared(node, Compare::Op::equal, node.input(0), node.scalar(0, DType::boolean)));
}

void translate_where(Translation& node) {
  const ValueIds inputs = {node.input(0), node.input(1), node.input(2)};
  check_same_type(node, inputs[1], inputs[2]);
  node.give(node.add(Select{}, inputs, node[inputs[1]].dtype));
}

void translate_tan(Translation& node) {
  const ValueId sine = unary(node, {UnaryOp::sin}, node.input(0));
  node.give(binary(node, BinaryOp::divide, sine, unary(node, {UnaryOp::cos}, node.input(0))));
}

void translate_swish(Translation& node, float usual_alpha) {
  const ValueId x = node.input(0);
  const ValueId steep = times(node, x, node.real("alpha", usual_alpha));
  node.give(binary(node, BinaryOp::multiply, x, unary(node, {UnaryOp::sigmoid}, steep)));
}

void with_alpha(Translation& node, UnaryOp op, float usual_alpha, float beta = 0) {
  node.give(Unary{{op, node.real("alpha", usual_alpha), beta}});
}

void translate_gelu(Translation& node) {
  const bool exact = node.choice("approximate", {"none", "tanh"}) == 0;
  node.give(Unary{{exact ? UnaryOp::gelu : UnaryOp::gelu_tanh}});
}

}  // namespace

void give_as_type(Translation& node, ValueId x, std::int64_t type) {
  give_cast(node, x, computed_type(type), float_type(type));
}

std::span<const Operator> elementwise_operators() {
  using enum Operator::Takes;
  using Op = Compare::Op;
  // Before opset 7, broadcasting had other rules.
  static constexpr Operator list[] = {
      {"Abs", numbers, of_one<UnaryOp::abs>},
      {"Acos", floats, of_one<UnaryOp::acos>},
      {"Acosh", floats, of_one<UnaryOp::acosh>},
      {"Add", numbers, of_two<BinaryOp::add>, 7},
      {"And", booleans, comparison<Op::both>, 7},
      {"Asin", floats, of_one<UnaryOp::asin>},
      {"Asinh", floats, of_one<UnaryOp::asinh>},
      {"Atan", floats, of_one<UnaryOp::atan>},
      {"Atanh", floats, of_one<UnaryOp::atanh>},
      {"BitShift", integers, translate_bit_shift},
      {"BitwiseAnd", integers, of_bits<Bitwise::Op::both>},
      {"BitwiseNot", integers, [](Translation& node) { node.give(Bitwise{Bitwise::Op::invert}); }},
      {"BitwiseOr", integers, of_bits<Bitwise::Op::either>},
      {"BitwiseXor", integers, of_bits<Bitwise::Op::differ>},
      {"Cast", anything, translate_cast, 6},
      {"CastLike", anything, translate_cast_like},
      {"Ceil", floats, of_one<UnaryOp::ceil>},
      {"Celu", floats, [](Translation& node) { with_alpha(node, UnaryOp::celu, 1); }},
      {"Clip", numbers, translate_clip},
      {"Cos", floats, of_one<UnaryOp::cos>},
      {"Cosh", floats, of_one<UnaryOp::cosh>},
      {"Div", numbers, of_two<BinaryOp::divide>, 7},
      {"Dropout", floats, translate_dropout, 7},
      {"Elu", floats, [](Translation& node) { with_alpha(node, UnaryOp::elu, 1, 1); }},
      {"Equal", anything, comparison<Op::equal>, 7},
      {"Erf", floats, of_one<UnaryOp::erf>},
      {"Exp", floats, of_one<UnaryOp::exp>},
      {"Floor", floats, of_one<UnaryOp::floor>},
      {"Gelu", floats, translate_gelu},
      {"Greater", numbers, comparison<Op::greater>, 7},
      {"GreaterOrEqual", numbers, comparison<Op::greater_equal>},
      {"HardSigmoid", floats,
       [](Translation& node) {
         with_alpha(node, UnaryOp::hard_sigmoid, 0.2F, node.real("beta", 0.5F));
       }},
      {"HardSwish", floats, of_one<UnaryOp::hard_swish>},
      {"Identity", sequences_too, [](Translation& node) { node.give(node.named_input(0)); }},
      {"IsInf", floats, translate_is_inf},
      {"IsNaN", floats, translate_is_nan},
      {"LeakyRelu", floats,
       [](Translation& node) { with_alpha(node, UnaryOp::leaky_relu, 0.01F); }},
      {"Less", numbers, comparison<Op::less>, 7},
      {"LessOrEqual", numbers, comparison<Op::less_equal>},
      {"Log", floats, of_one<UnaryOp::log>},
      {"Max", numbers, of_all<BinaryOp::maximum>},
      {"Mean", floats, translate_mean},
      {"Min", numbers, of_all<BinaryOp::minimum>},
      {"Mish", floats, of_one<UnaryOp::mish>},
      {"Mod", numbers, translate_mod},
      {"Mul", numbers, of_two<BinaryOp::multiply>, 7},
      {"Neg", numbers, of_one<UnaryOp::negate>},
      {"Not", booleans, translate_not},
      {"Or", booleans, comparison<Op::either>, 7},
      {"PRelu", numbers, of_two<BinaryOp::prelu>, 7},
      {"Pow", numbers, of_two<BinaryOp::power>, 7},
      {"Reciprocal", floats, of_one<UnaryOp::reciprocal>},
      {"Relu", numbers, [](Translation& node) { node.give(Unary{{UnaryOp::clamp, 0, infinity}}); }},
      {"Round", floats, of_one<UnaryOp::round>},
      {"Selu", floats,
       [](Translation& node) {
         with_alpha(node, UnaryOp::elu, 1.67326319F, node.real("gamma", 1.05070102F));
       },
       6},
      {"Shrink", numbers, translate_shrink},
      {"Sigmoid", floats, of_one<UnaryOp::sigmoid>},
      {"Sign", numbers, of_one<UnaryOp::sign>},
      {"Sin", floats, of_one<UnaryOp::sin>},
      {"Sinh", floats, of_one<UnaryOp::sinh>},
      {"Softplus", floats, of_one<UnaryOp::softplus>},
      {"Softsign", floats, of_one<UnaryOp::softsign>},
      {"Sqrt", floats, of_one<UnaryOp::sqrt>},
      {"Sub", numbers, of_two<BinaryOp::subtract>, 7},
      {"Sum", floats, of_all<BinaryOp::add>},
      {"Swish", floats, [](Translation& node) { translate_swish(node, 1); }},
      {"Tan", floats, translate_tan},
      {"Tanh", floats, of_one<UnaryOp::tanh>},
      {"ThresholdedRelu", floats,
       [](Translation& node) { with_alpha(node, UnaryOp::thresholded_relu, 1); }},
      {"Where", booleans, translate_where},
      {"Xor", booleans, comparison<Op::not_equal>, 7},
      {"com.microsoft.Gelu", floats, of_one<UnaryOp::gelu>},
      {"com.microsoft.QuickGelu", floats, [](Translation& node) { translate_swish(node, 1.702F); }},
  };
  return list;
}

}  // namespace kvant::core::onnx
