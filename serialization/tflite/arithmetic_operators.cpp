#include "layers/math/binary.h"
#include "layers/math/compare.h"
#include "layers/math/cumulative_sum.h"
#include "layers/math/reduce.h"
#include "layers/math/unary.h"
#include "layers/nn/normalization.h"
#include "layers/nn/softmax.h"
#include "layers/quant/convert.h"
#include "layers/quant/fake_quantize.h"
#include "layers/shape/reshape.h"
#include "serialization/tflite/operator_table.h"

namespace kvant::core::tflite {
namespace {

void add_unary(Operation& op, UnaryOp function, float alpha = 0, float beta = 0) {
  op.finish(Unary{{function, alpha, beta}}, {op.input(0)});
}

void add_binary(Operation& op, BinaryOp binary, Activation activation) {
  op.finish(Binary{binary, clamp_of(activation)}, op.inputs());
}

void add_comparison(Operation& op, Compare::Op comparison) {
  op.finish(Compare{comparison}, op.inputs());
}

void add_reduction(Operation& op, Reduce::Kind kind) {
  op.finish(Reduce{.kind = kind, .keep_dims = op.options<ReducerOptions>().keep_dims()},
            op.inputs());
}

template <auto add, auto... arguments>
void with(Operation& op) {
  add(op, arguments...);
}

template <UnaryOp function>
void unary(Operation& op) {
  add_unary(op, function);
}

template <Activation activation>
void clamping(Operation& op) {
  const Clamp clamp = clamp_of(activation);
  add_unary(op, UnaryOp::clamp, clamp.lowest, clamp.highest);
}

template <BinaryOp kind>
constexpr auto binary = with<add_binary, kind, Activation::NONE>;

template <BinaryOp kind, class Options>
void activated(Operation& op) {
  if (translate_if_complex(op, kind)) return;
  add_binary(op, kind, op.options<Options>().activation());
}

void translate_add_n(Operation& op) {
  ValueId sum = op.input(0);
  for (std::size_t i = 1; i < op.input_count(); ++i) {
    sum = op.add(Binary{}, {sum, op.input(i)}, op.graph[sum].quant ? TensorType{} : op.graph[sum]);
  }
  op.finish(Convert{}, {sum});
}

// These heed the parameters of 32-bit codes.
void translate_conversion(Operation& op) {
  ValueId x = op.input(0);
  if (!op.graph[x].is_real()) x = op.reinterpreted(x, op.input_type(0));
  const TensorType output = op.output_type();
  op.finish_with(0, op.converted(x, output));
}

void translate_l2_normalization(Operation& op) {
  if (op.options<L2NormOptions>().activation() != Activation::NONE) {
    fail(Fault::unsupported, "a fused activation");
  }
  op.finish(Normalization{.kind = Normalization::Kind::l2, .epsilon = 1e-6F}, op.inputs());
}

void translate_cumsum(Operation& op) {
  const auto& options = op.options<CumsumOptions>();
  op.finish(CumulativeSum{0, options.exclusive(), options.reverse()}, op.inputs());
}

void translate_gelu(Operation& op) {
  add_unary(op, op.options<GeluOptions>().approximate() ? UnaryOp::gelu_tanh : UnaryOp::gelu);
}

void translate_not(Operation& op) {
  op.finish(Compare{}, {op.input(0), op.scalar(0, DType::boolean)});
}

// A condition with one axis picks whole items of the first axis.
void translate_select(Operation& op) {
  ValueId condition = op.input(0);
  const std::size_t rank = size_of(op.input_info(1).shape());
  if (size_of(op.input_info(0).shape()) == 1 && rank > 1) {
    Ints dims(rank, 1);
    dims[0] = -1;
    condition = op.add(Reshape{.dims = dims}, {condition});
  }
  op.finish(Select{}, {condition, op.input(1), op.input(2)});
}

template <class Plain>
void directly(Operation& op) {
  op.finish(Plain{}, op.inputs());
}

using Comparison = Compare::Op;
using Reduction = Reduce::Kind;

constexpr OperatorEntry arithmetic_entries[] = {
    {Builtin::ABS, Takes::numbers, unary<UnaryOp::abs>},
    {Builtin::CEIL, Takes::reals, unary<UnaryOp::ceil>},
    {Builtin::COS, Takes::reals, unary<UnaryOp::cos>},
    {Builtin::ELU, Takes::reals, [](Operation& op) { add_unary(op, UnaryOp::elu, 1, 1); }},
    {Builtin::EXP, Takes::reals, unary<UnaryOp::exp>},
    {Builtin::FLOOR, Takes::reals, unary<UnaryOp::floor>},
    {Builtin::GELU, Takes::reals, translate_gelu},
    {Builtin::HARD_SWISH, Takes::reals, unary<UnaryOp::hard_swish>},
    {Builtin::LEAKY_RELU, Takes::reals,
     [](Operation& op) {
       add_unary(op, UnaryOp::leaky_relu, op.options<LeakyReluOptions>().alpha());
     }},
    {Builtin::LOG, Takes::reals, unary<UnaryOp::log>},
    {Builtin::LOGISTIC, Takes::reals, unary<UnaryOp::sigmoid>},
    {Builtin::NEG, Takes::numbers, unary<UnaryOp::negate>},
    {Builtin::RELU, Takes::reals, clamping<Activation::RELU>},
    {Builtin::RELU6, Takes::reals, clamping<Activation::RELU6>},
    {Builtin::RELU_N1_TO_1, Takes::reals, clamping<Activation::RELU_N1_TO_1>},
    {Builtin::RELU_0_TO_1, Takes::reals,
     [](Operation& op) { add_unary(op, UnaryOp::clamp, 0, 1); }},
    {Builtin::ROUND, Takes::reals, unary<UnaryOp::round>},
    {Builtin::RSQRT, Takes::reals, unary<UnaryOp::rsqrt>},
    {Builtin::SIGN, Takes::numbers, unary<UnaryOp::sign>},
    {Builtin::SIN, Takes::reals, unary<UnaryOp::sin>},
    {Builtin::SQRT, Takes::reals, unary<UnaryOp::sqrt>},
    {Builtin::SQUARE, Takes::numbers, unary<UnaryOp::square>},
    {Builtin::TANH, Takes::reals, unary<UnaryOp::tanh>},

    {Builtin::ADD, Takes::numbers, activated<BinaryOp::add, AddOptions>},
    {Builtin::ADD_N, Takes::numbers, translate_add_n},
    {Builtin::DIV, Takes::numbers, activated<BinaryOp::divide, DivOptions>},
    {Builtin::FLOOR_DIV, Takes::numbers, binary<BinaryOp::floor_divide>},
    {Builtin::FLOOR_MOD, Takes::numbers, binary<BinaryOp::floor_remainder>},
    {Builtin::MAXIMUM, Takes::numbers, binary<BinaryOp::maximum>},
    {Builtin::MINIMUM, Takes::numbers, binary<BinaryOp::minimum>},
    {Builtin::MUL, Takes::numbers, activated<BinaryOp::multiply, MulOptions>},
    {Builtin::POW, Takes::numbers, binary<BinaryOp::power>},
    {Builtin::PRELU, Takes::reals, binary<BinaryOp::prelu>},
    {Builtin::SQUARED_DIFFERENCE, Takes::numbers, binary<BinaryOp::squared_difference>},
    {Builtin::SUB, Takes::numbers, activated<BinaryOp::subtract, SubOptions>},

    {Builtin::EQUAL, Takes::anything, with<add_comparison, Comparison::equal>},
    {Builtin::GREATER, Takes::numbers, with<add_comparison, Comparison::greater>},
    {Builtin::GREATER_EQUAL, Takes::numbers, with<add_comparison, Comparison::greater_equal>},
    {Builtin::LESS, Takes::numbers, with<add_comparison, Comparison::less>},
    {Builtin::LESS_EQUAL, Takes::numbers, with<add_comparison, Comparison::less_equal>},
    {Builtin::LOGICAL_AND, Takes::booleans, with<add_comparison, Comparison::both>},
    {Builtin::LOGICAL_NOT, Takes::booleans, translate_not},
    {Builtin::LOGICAL_OR, Takes::booleans, with<add_comparison, Comparison::either>},
    {Builtin::NOT_EQUAL, Takes::anything, with<add_comparison, Comparison::not_equal>},
    {Builtin::SELECT, Takes::anything, translate_select},
    {Builtin::SELECT_V2, Takes::anything, directly<Select>},

    {Builtin::ARG_MAX, Takes::anything, directly<ArgExtreme>},
    {Builtin::ARG_MIN, Takes::anything,
     [](Operation& op) { op.finish(ArgExtreme{.smallest = true}, op.inputs()); }},
    {Builtin::CUMSUM, Takes::numbers, translate_cumsum},
    {Builtin::MEAN, Takes::numbers, with<add_reduction, Reduction::mean>},
    {Builtin::REDUCE_ALL, Takes::booleans, with<add_reduction, Reduction::min>},
    {Builtin::REDUCE_ANY, Takes::booleans, with<add_reduction, Reduction::max>},
    {Builtin::REDUCE_MAX, Takes::numbers, with<add_reduction, Reduction::max>},
    {Builtin::REDUCE_MIN, Takes::numbers, with<add_reduction, Reduction::min>},
    {Builtin::REDUCE_PROD, Takes::numbers, with<add_reduction, Reduction::product>},
    {Builtin::SUM, Takes::numbers, with<add_reduction, Reduction::sum>},

    {Builtin::L2_NORMALIZATION, Takes::reals, translate_l2_normalization},
    {Builtin::LOG_SOFTMAX, Takes::reals,
     [](Operation& op) { op.finish(Softmax{.logarithmic = true}, op.inputs()); }},
    {Builtin::SOFTMAX, Takes::reals,
     [](Operation& op) {
       op.finish(Softmax{.beta = op.options<SoftmaxOptions>().beta()}, op.inputs());
     }},

    {Builtin::DEQUANTIZE, Takes::anything, translate_conversion},
    {Builtin::FAKE_QUANT, Takes::reals,
     [](Operation& op) {
       const auto& given = op.options<FakeQuantOptions>();
       op.finish(
           FakeQuantize{
               {{given.lowest()}, {given.highest()}, 0, given.bits(), given.narrow_range()}},
           {op.input(0)});
     }},
    {Builtin::QUANTIZE, Takes::reals, translate_conversion},
};

}  // namespace

OperatorEntries arithmetic_operators() { return arithmetic_entries; }

}  // namespace kvant::core::tflite
