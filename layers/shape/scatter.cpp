#include "layers/shape/scatter.h"

#include "layers/math/float64.h"
#include "layers/shape/gather.h"
#include "tensor/binary_function.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

void update_element(Scatter::Reduction reduction, DType dtype, const Buffers& buffers,
                    std::int64_t place, std::int64_t update) {
  constexpr BinaryOp ops[] = {BinaryOp::add, BinaryOp::add, BinaryOp::multiply, BinaryOp::maximum,
                              BinaryOp::minimum};
  const BinaryOp op = ops[static_cast<int>(reduction)];
  const auto joined = [&](auto old, auto fresh) {
    return reduction == Scatter::Reduction::replace ? fresh : apply(op, old, fresh);
  };
  void* data = buffers.output();
  if (dtype == DType::float64) {
    const double fresh = buffers.input<double>(2)[update];
    store_double(dtype, data, place,
                 reduction == Scatter::Reduction::replace
                     ? fresh
                     : float64_arithmetic(op, load_double(dtype, data, place), fresh));
  } else if (is_float(dtype)) {
    store_float(
        dtype, data, place,
        joined(load_float(dtype, data, place), load_float(dtype, buffers.input(2), update)));
  } else {
    // With its top bit flipped, a uint64 is ordered like an int64.
    const bool orders = op == BinaryOp::maximum || op == BinaryOp::minimum;
    const std::int64_t flip = dtype == DType::uint64 && orders ? INT64_MIN : 0;
    store_integer(dtype, data, place,
                  joined(load_integer(dtype, data, place) ^ flip,
                         load_integer(dtype, buffers.input(2), update) ^ flip) ^
                      flip);
  }
}

}  // namespace

KVANT_SETUP void Scatter::fields(Fields& fields) {
  fields("by_element", by_element);
  fields("axis", axis);
  fields.choice("reduction", reduction, {"replace", "add", "multiply", "max", "min"});
  fields("wraps", wraps);
  fields("skips_outside", skips_outside);
}

KVANT_SETUP void Scatter::infer(Operands& operands) {
  operands.expect(3, 3);
  const Operand& data = operands.input(0);
  const Operand& updates = operands.input(2);
  require(!data.quant && data.same_encoding(updates) && data.same_encoding(operands.output()),
          "its data is ", data, " and its updates are ", updates, "; expected one plain type");
  // The updates have the shape of what the same indexes would gather.
  Operands gathering{{data, operands.input(1)}, operands.outputs};
  if (by_element) {
    axis = data.shape.resolve_axis(axis);
    GatherElements{axis}.infer(gathering);
  } else {
    GatherNd{}.infer(gathering);
  }
  require(may_be_equal(updates.shape, gathering.output().shape), "its updates are ", updates.shape,
          "; expected ", gathering.output().shape);
  operands.outputs[0].shape = data.shape;
}

KVANT_SETUP Kernel Scatter::reference(const Operands& operands) const {
  const TensorType& data = operands.input(0);
  const TensorType& indexes = operands.input(1);
  const std::int64_t width = by_element ? 1 : indexes.shape[-1];
  const std::int64_t run = by_element ? 1 : data.shape.count(width, data.shape.rank());
  const std::int64_t rows = operands.input(2).count() / run;
  const Ints strides = data.shape.strides();
  Ints strides_beside_axis = strides;
  if (by_element) strides_beside_axis[axis] = 0;
  return {.run = [=, *this](const Buffers& buffers) {
    std::memcpy(buffers.output(), buffers.input(0), data.bytes());
    for (std::int64_t row = 0; row < rows; ++row) {
      std::int64_t start = by_element ? strided_offset(row, indexes.shape, strides_beside_axis) : 0;
      bool is_inside = true;
      for (std::int64_t i = 0; i < width; ++i) {
        const std::int64_t along = by_element ? axis : i;
        if (skips_outside) {
          const std::int64_t place = load_integer(indexes.dtype, buffers.input(1), row * width + i);
          is_inside = place >= 0 && place < data.shape[along];
          if (!is_inside) break;
        }
        start += strides[along] *
                 checked_index(indexes.dtype, buffers, row * width + i, data.shape[along], wraps);
      }
      if (is_inside && reduction == Reduction::replace && bits_of(data.dtype) >= 8) {
        std::memcpy(buffers.output<std::byte>() + bytes_of(data.dtype, start),
                    buffers.input<std::byte>(2) + bytes_of(data.dtype, row * run),
                    bytes_of(data.dtype, run));
        continue;
      }
      for (std::int64_t i = 0; i < run && is_inside; ++i) {
        update_element(reduction, data.dtype, buffers, start + i, row * run + i);
      }
    }
  }};
}

}  // namespace kvant::core
