#include "layers/control/merge.h"

namespace kvant::core {

void Merge::infer(Operands& operands) {
  operands.expect(1, 3);
  const Operand& condition = operands.input(0);
  require(condition.dtype == DType::boolean && condition.count() == 1, "its condition is ",
          condition, "; expected one bool");
  require(operands.has_input(1) || operands.has_input(2),
          "the input takes a branch that cannot run: ", printable(failure));
  for (std::size_t branch = 1; branch <= 2; ++branch) {
    if (operands.has_input(branch) && !operands.input(branch).same_encoding(operands.output())) {
      fail(Fault::unsupported, "a branch gives ", operands.input(branch),
           "; expected the output's type and scale");
    }
  }
  if (operands.has_input(1) && operands.has_input(2) &&
      operands.input(1).shape != operands.input(2).shape) {
    operands.inputs[condition.require_constant("its shape").to_ints()[0] != 0 ? 2 : 1].reset();
  }
  operands.outputs[0].shape = operands.input(operands.has_input(1) ? 1 : 2).shape;
}

Kernel Merge::reference(const Operands& operands) const {
  return {.run = [*this, size = operands.output().bytes(), has_true = operands.has_input(1),
                  has_false = operands.has_input(2)](const Buffers& buffers) {
    const bool condition = *buffers.input<std::uint8_t>(0) != 0;
    if (!(condition ? has_true : has_false)) {
      fail(Fault::invalid_argument,
           "the input takes a branch that cannot run: ", printable(failure));
    }
    std::memcpy(buffers.output(), buffers.input(condition ? 1 : 2), size);
  }};
}

}  // namespace kvant::core
