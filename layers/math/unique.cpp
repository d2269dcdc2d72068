#include "layers/math/unique.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "layers/core/float_kernel.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Rises with the element's value.
std::int64_t sorting_key(DType dtype, const void* data, std::int64_t element) {
  if (!is_float(dtype))
    return load_integer(dtype, data, element) ^ (dtype == DType::uint64 ? INT64_MIN : 0);
  const double x = load_double(dtype, data, element);
  if (std::isnan(x)) return INT64_MAX;
  const auto size = bit_cast<std::int64_t>(std::fabs(x));
  return x < 0 ? -size : size;
}

// Negative, zero or positive, as slice `a` comes before `b`, equals it or comes after it.
int compare_slices(DType dtype, const void* data, const AxisRows& lines, std::int64_t a,
                   std::int64_t b) {
  for (std::int64_t line = 0; line < lines.count(); ++line) {
    const std::int64_t start = lines.start(line);
    const std::int64_t left = sorting_key(dtype, data, start + a * lines.inner);
    const std::int64_t right = sorting_key(dtype, data, start + b * lines.inner);
    if (left != right) return left < right ? -1 : 1;
  }
  return 0;
}

}  // namespace

void Unique::fields(Fields& fields) {
  fields("axis", axis);
  fields("sorted", sorted);
}

void Unique::infer(Operands& operands) {
  operands.expect(1, 1, 4);
  const Operand& input = operands.input(0);
  require(!input.quant, "its input is ", input, "; expected a plain tensor");
  axis = input.shape.resolve_axis(axis);
  for (Operand& output : operands.outputs) {
    require(output.same_encoding({DType::int64}), "its outputs must be plain int64");
    output.shape = Shape::partial({input.shape[axis]});
  }
  operands.outputs[1].shape = {};
}

Kernel Unique::reference(const Operands& operands) const {
  const DType dtype = operands.input(0).dtype;
  const AxisRows lines(operands.input(0).shape, axis);
  Kernel kernel;
  const auto places = kernel.reserve<std::int64_t>(lines.length);
  kernel.run = [=, *this](const Buffers& buffers) {
    const auto compare = [&](std::int64_t a, std::int64_t b) {
      return compare_slices(dtype, buffers.input(0), lines, a, b);
    };
    std::int64_t* order = places.in(buffers);
    auto* firsts = buffers.output<std::int64_t>(0);
    auto* groups = buffers.output<std::int64_t>(2);
    auto* counts = buffers.output<std::int64_t>(3);
    std::iota(order, order + lines.length, 0);
    std::sort(order, order + lines.length, [&](std::int64_t a, std::int64_t b) {
      const int sign = compare(a, b);
      return sign != 0 ? sign < 0 : a < b;
    });
    // Each slice names the first of its equals, and then takes that one's number.
    for (std::int64_t i = 0; i < lines.length; ++i) {
      const bool repeats = i > 0 && compare(order[i - 1], order[i]) == 0;
      groups[order[i]] = repeats ? groups[order[i - 1]] : order[i];
    }
    std::fill_n(firsts, lines.length, 0);
    std::fill_n(counts, lines.length, 0);
    std::int64_t found = 0;
    for (std::int64_t i = 0; i < lines.length; ++i) {
      const std::int64_t slice = sorted ? order[i] : i;
      const bool is_first = groups[slice] == slice;
      if (is_first) firsts[found] = slice;
      groups[slice] = is_first ? found++ : groups[groups[slice]];
      ++counts[groups[slice]];
    }
    *buffers.output<std::int64_t>(1) = found;
  };
  return kernel;
}

}  // namespace kvant::core
