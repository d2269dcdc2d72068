#include "layers/math/unary.h"

#include <algorithm>

#include "layers/core/float_kernel.h"
#include "tensor/binary_function.h"
#include "tensor/elements.h"
#include "tensor/unary_array.h"

namespace kvant::core {
namespace {

std::optional<std::int64_t> on_integer(const UnaryFunction& function, std::int64_t x) {
  const Rounding whole{0, INT64_MIN, INT64_MAX};
  const std::int64_t negated = apply(BinaryOp::subtract, std::int64_t{0}, x);
  switch (function.op) {
    case UnaryOp::abs:
      return x < 0 ? negated : x;
    case UnaryOp::clamp:
      return clamped(x, whole(function.alpha), whole(function.beta));
    case UnaryOp::negate:
      return negated;
    case UnaryOp::sign:
      return clamped<std::int64_t>(x, -1, 1);
    case UnaryOp::square:
      return apply(BinaryOp::multiply, x, x);
    default:
      return std::nullopt;
  }
}

}  // namespace

KVANT_SETUP void Unary::fields(Fields& fields) {
  fields.choice("function", function.op,
                {"abs",        "ceil",       "celu",    "clamp",  "cos",       "elu",
                 "erf",        "exp",        "floor",   "gelu",   "gelu_tanh", "hard_sigmoid",
                 "hard_swish", "leaky_relu", "log",     "mish",   "negate",    "reciprocal",
                 "round",      "rsqrt",      "sigmoid", "sign",   "silu",      "sin",
                 "softplus",   "softsign",   "sqrt",    "square", "tanh",      "thresholded_relu",
                 "acos",       "asin",       "atan",    "acosh",  "asinh",     "atanh",
                 "cosh",       "sinh"});
  fields("alpha", function.alpha);
  fields("beta", function.beta);
}

KVANT_SETUP void Unary::infer(Operands& operands) {
  operands.expect(1, 3);
  operands.absorb(1, "its first parameter", function.alpha);
  operands.absorb(2, "its second parameter", function.beta);
  require(!is_nan(function.alpha) && !is_nan(function.beta), "a parameter is NaN");
  const Operand& input = operands.input(0);
  if (!is_integer(input.dtype) || input.quant || !input.same_encoding(operands.output()) ||
      !on_integer(function, 0)) {
    operands.expect_reals();
  }
  operands.outputs[0].shape = input.shape;
}

KVANT_SETUP Kernel Unary::reference(const Operands& operands) const {
  const std::int64_t count = operands.output().count();
  if (!operands.output().is_real()) {
    return {.run = [*this, count, dtype = operands.output().dtype](const Buffers& buffers) {
      for (std::int64_t i = 0; i < count; ++i) {
        const auto result = on_integer(function, load_integer(dtype, buffers.input(0), i));
        store_integer(dtype, buffers.output(), i, result.value_or(0));
      }
    }};
  }
  return float_kernel(operands, {.run = [*this, count](const Buffers& buffers) {
                        apply_to_each(function, buffers.input<float>(0), buffers.output<float>(),
                                      count);
                      }});
}

KVANT_SETUP void Lookup::infer(Operands& operands) {
  operands.expect(2, 2);
  const Operand& table = operands.input(1);
  table.require_constant("its table");
  require(is_8_bit(operands.input(0).dtype), "its input is ", operands.input(0),
          "; expected 8 bits");
  require(table.count() == 256 && table.dtype == operands.output().dtype && !is_4_bit(table.dtype),
          "its table is ", table, "; expected 256 elements of ", operands.output().dtype);
  operands.outputs[0].shape = operands.input(0).shape;
}

KVANT_SETUP Kernel Lookup::reference(const Operands& operands) const {
  const std::size_t size = bytes_of(operands.output().dtype);
  return {.run = [size, count = operands.output().count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(buffers.output<std::byte>() + i * size,
                  buffers.input<std::byte>(1) + buffers.input<std::uint8_t>(0)[i] * size, size);
    }
  }};
}

Traits Unary::traits() const {
  constexpr UnaryOp sensitive[] = {
      UnaryOp::ceil,       UnaryOp::cos,    UnaryOp::exp,   UnaryOp::floor, UnaryOp::log,
      UnaryOp::reciprocal, UnaryOp::round,  UnaryOp::rsqrt, UnaryOp::sign,  UnaryOp::sin,
      UnaryOp::sqrt,       UnaryOp::square, UnaryOp::acos,  UnaryOp::asin,  UnaryOp::atan,
      UnaryOp::acosh,      UnaryOp::asinh,  UnaryOp::atanh, UnaryOp::cosh,  UnaryOp::sinh};
  return {.magnifies_errors = std::ranges::count(sensitive, function.op) > 0};
}

}  // namespace kvant::core
