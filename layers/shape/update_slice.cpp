#include "layers/shape/update_slice.h"

#include "tensor/elements.h"

namespace kvant::core {

void UpdateSlice::infer(Operands& operands) {
  operands.expect(3, 3);
  const Operand& whole = operands.input(0);
  const Operand& part = operands.input(1);
  const Operand& place = operands.input(2);
  bool fits = part.shape.rank() == whole.shape.rank() && whole.same_encoding(part) &&
              whole.same_encoding(operands.output()) && whole.quant.has_one_scale();
  for (int axis = 0; fits && axis < part.shape.rank(); ++axis) {
    fits = part.shape[axis] <= whole.shape[axis];
  }
  require(fits, "it cannot write ", part, " over ", whole, " to give ", operands.output().dtype);
  require(is_integer(place.dtype) && !place.quant && place.count() == whole.shape.rank(),
          "its place is ", place, "; expected ", whole.shape.rank(), " plain integers");
  operands.outputs[0].shape = whole.shape;
}

Kernel UpdateSlice::reference(const Operands& operands) const {
  const TensorType& whole = operands.input(0);
  const Shape part = operands.input(1).shape;
  const Ints strides = whole.shape.strides();
  return {.run = [=, copy = StridedCopy{part.dims(), part.strides(), strides}.simplified(),
                  place_type = operands.input(2).dtype](const Buffers& buffers) mutable {
    copy.to_offset = 0;
    for (int axis = 0; axis < part.rank(); ++axis) {
      const std::int64_t start = load_integer(place_type, buffers.input(2), axis);
      copy.to_offset +=
          clamped<std::int64_t>(start, 0, whole.shape[axis] - part[axis]) * strides[axis];
    }
    std::memcpy(buffers.output(), buffers.input(0), whole.bytes());
    copy.run(whole.dtype, buffers.input(1), buffers.output());
  }};
}

}  // namespace kvant::core
