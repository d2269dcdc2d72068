#include "layers/shape/shape_of.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

std::int64_t range_length(const Tensor& start, const Tensor& limit, const Tensor& step) {
  if (start.dtype() == DType::float64) {
    const double steps = (*limit.data<double>() - *start.data<double>()) / *step.data<double>();
    require(std::isfinite(steps), "its range has no end");
    return static_cast<std::int64_t>(clamped(std::ceil(steps), 0.0, 0x1p62));
  }
  if (is_float(start.dtype())) {
    const float steps = (limit.to_floats()[0] - start.to_floats()[0]) / step.to_floats()[0];
    require(is_finite(steps), "its range has no end");
    return Rounding{0, 0, INT64_MAX}(-round_down(-steps));
  }
  const std::int64_t from = start.to_ints()[0];
  const std::int64_t to = limit.to_ints()[0];
  const std::int64_t by = step.to_ints()[0];
  require(by != 0, "its step is 0");
  if (by > 0 ? to <= from : to >= from) return 0;
  const auto gap = [](std::int64_t a, std::int64_t b) {
    return static_cast<std::uint64_t>(std::max(a, b)) - static_cast<std::uint64_t>(std::min(a, b));
  };
  const std::uint64_t further = (gap(from, to) - 1) / gap(by, 0);
  return static_cast<std::int64_t>(std::min<std::uint64_t>(further, max_elements)) + 1;
}

}  // namespace

KVANT_SETUP void ShapeOf::fields(Fields& fields) {
  fields.choice("result", result, {"sizes", "count", "rank"});
  fields("start", start);
  fields("end", end);
}

KVANT_SETUP void ShapeOf::infer(Operands& operands) {
  operands.expect(1, 1);
  const Operand& output = operands.output();
  require(!output.quant && (output.dtype == DType::int32 || output.dtype == DType::int64),
          "its output is ", output.dtype, "; expected plain int32 or int64");
  const std::int64_t rank = operands.input(0).shape.rank();
  start = std::clamp<std::int64_t>(start < 0 ? start + rank : start, 0, rank);
  end = std::clamp<std::int64_t>(end < 0 ? end + rank : end, start, rank);
  operands.outputs[0].shape = result == Result::sizes ? Shape{end - start} : Shape{};
}

KVANT_SETUP Kernel ShapeOf::reference(const Operands& operands) const {
  const Shape& shape = operands.input(0).shape;
  Ints numbers(shape.dims().begin() + start, shape.dims().begin() + end);
  if (result == Result::count) numbers = {shape.count(start, end)};
  if (result == Result::rank) numbers = {end - start};
  return {.run = [numbers, dtype = operands.output().dtype](const Buffers& buffers) {
    for (std::int64_t i = 0; i < std::ssize(numbers); ++i) {
      store_integer(dtype, buffers.output(), i, numbers[i]);
    }
  }};
}

KVANT_SETUP void Range::infer(Operands& operands) {
  operands.expect(3, 3);
  if (operands.lacks_value(0) || operands.lacks_value(1) || operands.lacks_value(2)) {
    operands.outputs[0].shape = Shape::partial({unknown_size});
    return;
  }
  const auto scalar = [&](std::size_t index, std::string_view what) -> const Tensor& {
    const Operand& input = operands.input(index);
    require(input.count() == 1 && !input.quant && input.same_encoding(operands.output()), what,
            " is ", input, "; expected one plain ", operands.output().dtype);
    return input.require_constant(what);
  };
  const Tensor& start = scalar(0, "its start");
  const Tensor& limit = scalar(1, "its limit");
  operands.outputs[0].shape = {range_length(start, limit, scalar(2, "its step"))};
}

KVANT_SETUP Kernel Range::reference(const Operands& operands) const {
  return {.run = [dtype = operands.output().dtype,
                  count = operands.output().count()](const Buffers& buffers) {
    if (dtype == DType::float64) {
      for (std::int64_t i = 0; i < count; ++i) {
        buffers.output<double>()[i] =
            *buffers.input<double>(0) + static_cast<double>(i) * *buffers.input<double>(2);
      }
      return;
    }
    if (is_float(dtype)) {
      const float start = load_float(dtype, buffers.input(0), 0);
      const float step = load_float(dtype, buffers.input(2), 0);
      for (std::int64_t i = 0; i < count; ++i) {
        store_float(dtype, buffers.output(), i, start + static_cast<float>(i) * step);
      }
      return;
    }
    std::int64_t value = load_integer(dtype, buffers.input(0), 0);
    for (std::int64_t i = 0; i < count; ++i) {
      if (i > 0) value += load_integer(dtype, buffers.input(2), 0);
      store_integer(dtype, buffers.output(), i, value);
    }
  }};
}

}  // namespace kvant::core
