#include "layers/control/merge.h"

namespace kvant::core {

void Merge::infer(Signature& signature) {
  signature.expect(1, 3);
  const Operand& condition = signature.input(0);
  require(condition.dtype == DType::boolean && condition.count() == 1, "its condition is ",
          condition, "; expected one bool");
  require(signature.has_input(1) || signature.has_input(2),
          "the input takes a branch that cannot run: ", printable(failure));
  for (std::size_t branch = 1; branch <= 2; ++branch) {
    if (signature.has_input(branch) && !signature.input(branch).same_encoding(signature.output())) {
      fail(Fault::unsupported, "a branch gives ", signature.input(branch),
           "; expected the output's type and scale");
    }
  }
  if (signature.has_input(1) && signature.has_input(2) &&
      signature.input(1).shape != signature.input(2).shape) {
    signature.inputs[condition.require_constant("its shape").to_ints()[0] != 0 ? 2 : 1].reset();
  }
  signature.outputs[0].shape = signature.input(signature.has_input(1) ? 1 : 2).shape;
}

Kernel Merge::reference(const Signature& signature) const {
  return {.run = [*this, size = signature.output().bytes(), has_true = signature.has_input(1),
                  has_false = signature.has_input(2)](const Buffers& buffers) {
    const bool condition = *buffers.input<std::uint8_t>(0) != 0;
    if (!(condition ? has_true : has_false)) {
      fail(Fault::invalid_argument,
           "the input takes a branch that cannot run: ", printable(failure));
    }
    std::memcpy(buffers.output(), buffers.input(condition ? 1 : 2), size);
  }};
}

}  // namespace kvant::core
