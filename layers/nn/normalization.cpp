#include "layers/nn/normalization.h"

#include "layers/math/binary.h"
#include "tensor/summation.h"

namespace kvant::core {

KVANT_SETUP void Normalization::fields(Fields& fields) {
  fields.choice("kind", kind, {"standard", "rms", "l2"});
  fields("first_axis", first_axis);
  fields("last_axis", last_axis);
  fields("epsilon", epsilon);
}

KVANT_SETUP void Normalization::infer(Operands& operands) {
  operands.expect(1, 3);
  operands.expect_reals();
  const Shape& shape = operands.input(0).shape;
  first_axis = shape.resolve_axis(first_axis);
  last_axis = shape.resolve_axis(last_axis);
  require(first_axis <= last_axis, "its axes run from ", first_axis, " back to ", last_axis);
  require(epsilon >= 0 && is_finite(epsilon), "its epsilon is ", epsilon,
          "; expected a finite number, 0 or more");
  for (const auto& operand : operands.inputs) {
    if (!operand) continue;
    require(may_be_equal(broadcast(operand->shape, shape), shape), "the shape ", operand->shape,
            " does not broadcast to ", shape);
  }
  operands.outputs[0].shape = shape;
}

KVANT_SETUP Kernel Normalization::reference(const Operands& operands) const {
  const Shape& shape = operands.output().shape;
  const AxisRows lines(shape, first_axis, last_axis + 1);
  std::optional<BroadcastIndex> gain;
  std::optional<BroadcastIndex> shift;
  if (operands.has_input(1)) gain.emplace(operands.input(1).shape, shape);
  if (operands.has_input(2)) shift.emplace(operands.input(2).shape, shape);
  return float_kernel(
      operands, {.run = [=, *this](const Buffers& buffers) {
        for (std::int64_t line = 0; line < lines.count() && !is_cancelled(); ++line) {
          const auto place = [&](std::int64_t i) { return lines.start(line) + i * lines.inner; };
          const auto x = [&](std::int64_t i) { return buffers.input<float>(0)[place(i)]; };
          const float mean = kind == Kind::standard
                                 ? ordered_sum(lines.length, x) / static_cast<float>(lines.length)
                                 : 0;
          const float squares = ordered_sum(
              lines.length, [&](std::int64_t i) { return (x(i) - mean) * (x(i) - mean); });
          const float scale = factor(squares, lines.length);
          for (std::int64_t i = 0; i < lines.length; ++i) {
            float y = (x(i) - mean) * scale;
            if (gain) y *= buffers.input<float>(1)[(*gain)(place(i))];
            if (shift) y += buffers.input<float>(2)[(*shift)(place(i))];
            buffers.output<float>()[place(i)] = y;
          }
        }
      }});
}

}  // namespace kvant::core
