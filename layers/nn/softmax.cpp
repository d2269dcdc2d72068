#include "layers/nn/softmax.h"

#include "layers/core/float_kernel.h"
#include "tensor/math.h"
#include "tensor/summation.h"

namespace kvant::core {

KVANT_SETUP void Softmax::fields(Fields& fields) {
  fields("axis", axis);
  fields("through_last_axis", through_last_axis);
  fields("beta", beta);
  fields("logarithmic", logarithmic);
}

KVANT_SETUP void Softmax::infer(Operands& operands) {
  operands.expect(1, 1);
  operands.expect_reals();
  require(beta >= 0 && is_finite(beta), "its beta is ", beta,
          "; expected a finite number, 0 or more");
  const Shape& shape = operands.input(0).shape;
  axis = shape.resolve_axis(axis);
  const std::int64_t inner = shape.count(axis + 1, shape.rank());
  through_last_axis = through_last_axis && inner != 0 && inner != 1;
  operands.outputs[0].shape = shape;
}

bool Softmax::permute(const Ints& order) {
  axis = order[axis];
  return !through_last_axis;
}

void Softmax::compute_line(const float* x, float* y, std::int64_t length,
                           std::int64_t stride) const {
  float largest = -infinity;
  for (std::int64_t i = 0; i < length; ++i) largest = max(largest, x[i * stride]);
  // Adding zero makes the result the same whichever of +0 and -0 came first.
  largest += 0.0F;
  const auto exponent = [&](std::int64_t i) { return (x[i * stride] - largest) * beta; };
  const float sum = ordered_sum(
      length, [&](std::int64_t i) { return y[i * stride] = math::exp_of_negative(exponent(i)); });
  for (std::int64_t i = 0; i < length; ++i)
    y[i * stride] = logarithmic ? exponent(i) - math::log(sum) : y[i * stride] * (1 / sum);
}

KVANT_SETUP Kernel Softmax::reference(const Operands& operands) const {
  const Shape& shape = operands.output().shape;
  const AxisRows lines(shape, axis, through_last_axis ? shape.rank() : axis + 1);
  const auto run = [lines, *this](const Buffers& buffers) {
    for (std::int64_t line = 0; line < lines.count() && !is_cancelled(); ++line) {
      compute_line(buffers.input<float>(0) + lines.start(line),
                   buffers.output<float>() + lines.start(line), lines.length, lines.inner);
    }
  };
  return float_kernel(operands, {.run = run});
}

}  // namespace kvant::core
