#include "layers/shape/update_slice.h"

#include <algorithm>

#include "tensor/elements.h"

namespace kvant::core {

KVANT_SETUP void UpdateSlice::infer(Operands& operands) {
  operands.expect(3, 3);
  const Operand& whole = operands.input(0);
  const Operand& part = operands.input(1);
  const Operand& place = operands.input(2);
  bool fits = part.shape.rank() == whole.shape.rank() && whole.same_encoding(part) &&
              whole.same_encoding(operands.output()) && whole.quant.has_one_scale();
  for (int axis = 0; fits && axis < part.shape.rank(); ++axis) {
    fits = part.shape[axis] <= whole.shape[axis] || !is_known(whole.shape[axis]);
  }
  require(fits, "it cannot write ", part, " over ", whole, " to give ", operands.output().dtype);
  require(is_integer(place.dtype) && !place.quant && place.count() == whole.shape.rank(),
          "its place is ", place, "; expected ", whole.shape.rank(), " plain integers");
  operands.outputs[0].shape = whole.shape;
}

KVANT_SETUP Kernel UpdateSlice::reference(const Operands& operands) const {
  const Shape& whole = operands.input(0).shape;
  const Shape& part = operands.input(1).shape;
  const auto start_of = [whole, part, strides = whole.strides(), dtype = operands.input(2).dtype](
                            const Buffers& buffers, std::int64_t /*box*/) {
    std::int64_t element = 0;
    for (int axis = 0; axis < part.rank(); ++axis) {
      const std::int64_t start = load_integer(dtype, buffers.input(2), axis);
      element += clamped<std::int64_t>(start, 0, whole[axis] - part[axis]) * strides[axis];
    }
    return element;
  };
  return updating_kernel(operands, 1, part, start_of);
}

KVANT_SETUP Kernel
updating_kernel(const Operands& operands, std::int64_t boxes, const Shape& box,
                std::function<std::int64_t(const Buffers&, std::int64_t)> start_of) {
  const TensorType& whole = operands.input(0);
  const TensorType& part = operands.input(1);
  Kernel kernel;
  const auto starts = kernel.reserve<std::int64_t>(boxes);
  const auto saved = kernel.reserve<std::byte>(static_cast<std::int64_t>(part.bytes()));
  const auto floats = kernel.reserve<float>(part.dtype == DType::float32 ? part.count() : 0);
  const StridedCopy inward =
      StridedCopy{box.dims(), box.strides(), whole.shape.strides()}.simplified();
  // Between dense boxes and their places in the output.
  const auto mover = [&](const StridedCopy& copy, bool writes_output) {
    return [=, copy = copy, size = box.count(), dtype = whole.dtype](
               const Buffers& buffers, const void* from, void* to) mutable {
      for (std::int64_t i = 0; i < boxes; ++i) {
        (writes_output ? copy.from_offset : copy.to_offset) = i * size;
        (writes_output ? copy.to_offset : copy.from_offset) = starts.in(buffers)[i];
        copy.run(dtype, from, to);
      }
    };
  };
  auto write = mover(inward, true);
  auto save = mover({inward.sizes, inward.to_strides, inward.from_strides}, false);
  kernel.run = [=, start_of = std::move(start_of)](const Buffers& buffers) mutable {
    for (std::int64_t i = 0; i < boxes; ++i) starts.in(buffers)[i] = start_of(buffers, i);
    const void* fresh = buffers.input(1);
    if (buffers.output() != buffers.input(0)) {
      std::memcpy(buffers.output(), buffers.input(0), whole.bytes());
      return write(buffers, fresh, buffers.output());
    }
    save(buffers, buffers.output(), saved.in(buffers));
    // The runner does not search an output that is updated in place for NaNs.
    if (part.dtype == DType::float32) {
      std::replace_copy_if(
          buffers.input<float>(1), buffers.input<float>(1) + part.count(), floats.in(buffers),
          [](float x) { return is_nan(x); }, not_a_number());
      fresh = floats.in(buffers);
    }
    write(buffers, fresh, buffers.output());
  };
  kernel.undo = [=](const Buffers& buffers) mutable {
    write(buffers, saved.in(buffers), buffers.output());
  };
  return kernel;
}

}  // namespace kvant::core
