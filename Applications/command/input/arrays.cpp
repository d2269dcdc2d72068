#include "Applications/command/input/arrays.h"

#include <cmath>

#include "tensor/elements.h"

namespace kvant::core::command {
namespace {

Tensor narrowed_integers(const Tensor& array, DType dtype) {
  return Tensor::of_ints(dtype, array.shape(), array.to_ints());  // which checks the range
}

Tensor whole_numbers(const Tensor& doubles, DType dtype) {
  Tensor integers(DType::int64, doubles.shape());
  for (std::int64_t i = 0, count = doubles.count(); i < count; ++i) {
    const double value = doubles.data<double>()[i];
    require(std::fabs(value) <= 0x1p53 && std::trunc(value) == value, "element ", i, " is ", value,
            ", but the input is ", dtype);
    integers.data<std::int64_t>()[i] = static_cast<std::int64_t>(value);
  }
  return integers;
}

// Fractions are rounded. Integers may be identifiers, so they must stay as they are.
Tensor narrowed_floats(const Tensor& array, DType dtype) {
  Tensor floats(dtype, array.shape());
  const bool is_whole = array.dtype() == DType::int64;
  for (std::int64_t i = 0, count = array.count(); i < count; ++i) {
    const double value = load_double(array.dtype(), array.data(), i);
    store_double(dtype, floats.data(), i, value);
    const double kept = load_double(dtype, floats.data(), i);
    require(is_whole ? kept == value && std::fabs(value) < 0x1p53
                     : std::isinf(kept) == std::isinf(value),
            "element ", i, " is ", is_whole ? text(array.data<std::int64_t>()[i]) : text(value),
            ", which ", dtype, " cannot hold");
  }
  return floats;
}

}  // namespace

Tensor in_input_type(const Tensor& array, const Value& input) {
  const DType from = array.dtype();
  const DType to = input.dtype;
  if (is_4_bit(to) && is_8_bit(from)) return narrowed_integers(array, to);
  if (to == DType::bfloat16 && from == DType::float32) return narrowed_floats(array, to);
  // For a quantized input, such numbers might be meant as codes or as values.
  if (from == to || input.quant || (from != DType::float64 && from != DType::int64)) return array;
  if (is_float(to)) return narrowed_floats(array, to);
  return narrowed_integers(from == DType::int64 ? array : whole_numbers(array, to), to);
}

}  // namespace kvant::core::command
