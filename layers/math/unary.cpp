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

void Unary::fields(Fields& fields) {
  fields.choice("function", function.op,
                {"abs",        "ceil",       "celu",    "clamp",  "cos",       "elu",
                 "erf",        "exp",        "floor",   "gelu",   "gelu_tanh", "hard_sigmoid",
                 "hard_swish", "leaky_relu", "log",     "mish",   "negate",    "reciprocal",
                 "round",      "rsqrt",      "sigmoid", "sign",   "silu",      "sin",
                 "softplus",   "softsign",   "sqrt",    "square", "tanh",      "thresholded_relu"});
  fields("alpha", function.alpha);
  fields("beta", function.beta);
}

void Unary::infer(Signature& signature) {
  signature.expect(1, 3);
  signature.absorb(1, "its first parameter", function.alpha);
  signature.absorb(2, "its second parameter", function.beta);
  require(!is_nan(function.alpha) && !is_nan(function.beta), "a parameter is NaN");
  const Operand& input = signature.input(0);
  if (!is_integer(input.dtype) || input.quant || !input.same_encoding(signature.output()) ||
      !on_integer(function, 0)) {
    signature.expect_reals();
  }
  signature.outputs[0].shape = input.shape;
}

Kernel Unary::reference(const Signature& signature) const {
  const std::int64_t count = signature.output().count();
  if (!signature.output().is_real()) {
    return {.run = [*this, count, dtype = signature.output().dtype](const Buffers& buffers) {
      for (std::int64_t i = 0; i < count; ++i) {
        const auto result = on_integer(function, load_integer(dtype, buffers.input(0), i));
        store_integer(dtype, buffers.output(), i, result.value_or(0));
      }
    }};
  }
  return real_kernel(signature, {.run = [*this, count](const Buffers& buffers) {
                       apply_to_each(function, buffers.input<float>(0), buffers.output<float>(),
                                     count);
                     }});
}

void Lookup::infer(Signature& signature) {
  signature.expect(2, 2);
  const Operand& table = signature.input(1);
  table.require_constant("its table");
  require(is_8_bit(signature.input(0).dtype), "its input is ", signature.input(0),
          "; expected 8 bits");
  require(table.count() == 256 && table.dtype == signature.output().dtype && !is_4_bit(table.dtype),
          "its table is ", table, "; expected 256 elements of ", signature.output().dtype);
  signature.outputs[0].shape = signature.input(0).shape;
}

Kernel Lookup::reference(const Signature& signature) const {
  const std::size_t size = bytes_of(signature.output().dtype);
  return {.run = [size, count = signature.output().count()](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(buffers.output<std::byte>() + i * size,
                  buffers.input<std::byte>(1) + buffers.input<std::uint8_t>(0)[i] * size, size);
    }
  }};
}

Traits Unary::traits() const {
  constexpr UnaryOp sensitive[] = {UnaryOp::ceil,  UnaryOp::cos,   UnaryOp::exp,
                                   UnaryOp::floor, UnaryOp::log,   UnaryOp::reciprocal,
                                   UnaryOp::round, UnaryOp::rsqrt, UnaryOp::sign,
                                   UnaryOp::sin,   UnaryOp::sqrt,  UnaryOp::square};
  return {.magnifies_errors = std::ranges::count(sensitive, function.op) > 0};
}

}  // namespace kvant::core
