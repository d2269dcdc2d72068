#include "layers/shape/non_zero.h"

#include "tensor/elements.h"

namespace kvant::core {

void NonZero::infer(Operands& operands) {
  operands.expect(1, 1, 2);
  const Operand& input = operands.input(0);
  const TensorType index{DType::int64};
  require(!input.quant && input.shape.rank() > 0 && operands.output(0).same_encoding(index) &&
              operands.output(1).same_encoding(index),
          "it takes a plain tensor with at least one axis to int64, not ", input);
  operands.outputs[0].shape = Shape::partial({input.shape.rank(), input.count()});
  operands.outputs[1].shape = {};
}

Kernel NonZero::reference(const Operands& operands) const {
  return {.run = [input = TensorType(operands.input(0)),
                  size = operands.output().bytes()](const Buffers& buffers) {
    auto* places = buffers.output<std::int64_t>(0);
    std::memset(places, 0, size);
    const std::int64_t capacity = input.count();
    std::int64_t found = 0;
    for (std::int64_t i = 0; i < capacity; ++i) {
      if (load_double(input.dtype, buffers.input(0), i) == 0) continue;
      std::int64_t rest = i;
      for (int axis = input.shape.rank(); axis-- > 0; rest /= input.shape[axis]) {
        places[axis * capacity + found] = rest % input.shape[axis];
      }
      ++found;
    }
    *buffers.output<std::int64_t>(1) = found;
  }};
}

}  // namespace kvant::core
