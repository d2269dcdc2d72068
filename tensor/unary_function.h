#pragma once

#include "tensor/math.h"

namespace kvant::core {

// Files store these by name: see `Unary::fields`.
enum class UnaryOp : std::uint8_t {
  abs,
  ceil,
  celu,   // alpha
  clamp,  // to [alpha, beta]; relu and relu6 too
  cos,
  elu,  // beta * (x > 0 ? x : alpha * (e^x - 1)); selu too
  erf,
  exp,
  floor,
  gelu,
  gelu_tanh,
  hard_sigmoid,  // clamp(alpha * x + beta, 0, 1)
  hard_swish,
  leaky_relu,  // alpha
  log,
  mish,
  negate,
  reciprocal,
  round,
  rsqrt,
  sigmoid,
  sign,
  silu,
  sin,
  softplus,
  softsign,
  sqrt,
  square,
  tanh,
  thresholded_relu,  // alpha
  acos,
  asin,
  atan,
  acosh,
  asinh,
  atanh,
  cosh,
  sinh,
};
inline constexpr int unary_op_count = static_cast<int>(UnaryOp::sinh) + 1;

// A real function of one value. With a constant `op`, only that case is compiled.
struct UnaryFunction {
  UnaryOp op = UnaryOp::abs;
  float alpha = 0;
  float beta = 0;

  KVANT_FUNCTOR float operator()(float x) const {
    switch (op) {
      case UnaryOp::abs:
        return magnitude(x);
      case UnaryOp::ceil:
        return -round_down(-x);
      case UnaryOp::celu:
        return x > 0 ? x : alpha * (math::exp(x / alpha) - 1);
      case UnaryOp::clamp:
        return clamped(x, alpha, beta);
      case UnaryOp::cos:
        return math::cos(x);
      case UnaryOp::elu:
        return beta * (x > 0 ? x : alpha * (math::exp_of_negative(min(x, 0.0F)) - 1));
      case UnaryOp::erf:
        return math::erf(x);
      case UnaryOp::exp:
        return math::exp(x);
      case UnaryOp::floor:
        return round_down(x);
      case UnaryOp::gelu:
        return math::gelu(x);
      case UnaryOp::gelu_tanh:
        return x * math::sigmoid(x * (1.59576912F + 0.0713548163F * (x * x)));
      case UnaryOp::hard_sigmoid:
        return clamped(alpha * x + beta, 0.0F, 1.0F);
      case UnaryOp::hard_swish:
        return x * clamped(x * (1.0F / 6) + 0.5F, 0.0F, 1.0F);
      case UnaryOp::leaky_relu:
        return choose(x < 0, x * alpha, x);
      case UnaryOp::log:
        return math::log(x);
      case UnaryOp::mish:
        return x * math::tanh(math::softplus(x));
      case UnaryOp::negate:
        return -x;
      case UnaryOp::reciprocal:
        return 1 / x;
      case UnaryOp::round:
        return round_half_even(x);
      case UnaryOp::rsqrt:
        return 1 / math::sqrt(x);
      case UnaryOp::sigmoid:
        return math::sigmoid(x);
      case UnaryOp::sign:
        return x > 0 ? 1.0F : (x < 0 ? -1.0F : x);
      case UnaryOp::silu:
        return x * math::sigmoid(x);
      case UnaryOp::sin:
        return math::sin(x);
      case UnaryOp::softplus:
        return math::softplus(x);
      case UnaryOp::softsign:
        return x / (1 + magnitude(x));
      case UnaryOp::sqrt:
        return math::sqrt(x);
      case UnaryOp::square:
        return x * x;
      case UnaryOp::tanh:
        return math::tanh(x);
      case UnaryOp::thresholded_relu:
        return x > alpha ? x : 0.0F;
      case UnaryOp::acos:
      case UnaryOp::asin:
      case UnaryOp::atan:
        return math::inverse_circular(x, op == UnaryOp::asin, op == UnaryOp::acos);
      case UnaryOp::acosh:
      case UnaryOp::asinh:
      case UnaryOp::atanh:
        return math::inverse_hyperbolic(x, op == UnaryOp::asinh, op == UnaryOp::acosh);
      case UnaryOp::cosh:
      case UnaryOp::sinh:
        return math::hyperbolic(x, op == UnaryOp::sinh);
    }
    return x;
  }
};

}  // namespace kvant::core
