#include "layers/math/float64.h"

#include <cmath>
#include <limits>

#include "layers/math/binary.h"
#include "tensor/elements.h"

// Of <cmath>, only functions that are exact or correctly rounded, and so the same everywhere.
namespace kvant::core {
namespace {

using Op = Float64::Op;

constexpr double float64_nan = std::numeric_limits<double>::quiet_NaN();

std::int64_t flip_if_negative(std::int64_t bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

double load_float64(const Buffers& buffers, std::size_t input, std::int64_t index) {
  return bit_cast<double>(flip_if_negative(buffers.input<std::int64_t>(input)[index]));
}

double float64_result(Op op, double a, double b) {
  switch (op) {
    case Op::widen:
    case Op::narrow:
      return a;
    case Op::abs:
      return std::fabs(a);
    case Op::negate:
      return -a;
    case Op::floor:
      return std::floor(a);
    case Op::ceil:
      return std::ceil(a);
    case Op::round:
      return std::nearbyint(a);
    case Op::sqrt:
      return std::sqrt(a);
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::divide:
      return a / b;
    case Op::power:
      return float64_power(a, b);
    case Op::minimum:
      return std::isnan(b) || b < a ? b : a;
    case Op::maximum:
      return std::isnan(b) || b > a ? b : a;
    case Op::floor_remainder: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case Op::truncated_remainder:
      return std::fmod(a, b);
    case Op::equal:
      return a == b ? 1 : 0;
    case Op::less:
      return a < b ? 1 : 0;
    case Op::less_equal:
      return a <= b ? 1 : 0;
  }
  return a;
}

void store_narrowed(DType dtype, void* data, std::int64_t index, double number) {
  if (is_float(dtype)) return store_float(dtype, data, index, static_cast<float>(number));
  store_integer(dtype, data, index,
                dtype == DType::boolean ? std::int64_t{number != 0} : truncated_to(dtype, number));
}

}  // namespace

std::int64_t float64_key(double number) {
  // Processors differ in the NaN that they make.
  return flip_if_negative(bit_cast<std::int64_t>(std::isnan(number) ? float64_nan : number));
}

double float64_power(double base, double exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (std::isnan(base) || std::isnan(exponent)) return float64_nan;
  const double size = min(std::fabs(exponent), 0x1p63);
  auto bits = static_cast<std::uint64_t>(size);
  double fraction = size - static_cast<double>(bits);
  // A square for each bit of the exponent before the point, and a root for each one after it.
  double result = 1;
  for (double square = base; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  for (double root = base; fraction != 0 && root != 1;) {
    root = std::sqrt(root);
    fraction *= 2;
    if (fraction < 1) continue;
    fraction -= 1;
    result *= root;
  }
  return exponent < 0 ? 1 / result : result;
}

std::int64_t truncated_to(DType dtype, double number) {
  if (std::isnan(number)) return 0;
  if (std::fabs(number) >= 0x1p63) return number < 0 ? lowest_code(dtype) : highest_code(dtype);
  return clamped(static_cast<std::int64_t>(number), lowest_code(dtype), highest_code(dtype));
}

void Float64::fields(Fields& fields) {
  fields.choice("op", op,
                {"widen",
                 "narrow",
                 "abs",
                 "negate",
                 "floor",
                 "ceil",
                 "round",
                 "sqrt",
                 "add",
                 "subtract",
                 "multiply",
                 "divide",
                 "power",
                 "minimum",
                 "maximum",
                 "floor_remainder",
                 "truncated_remainder",
                 "equal",
                 "less",
                 "less_equal"});
}

void Float64::infer(Operands& operands) {
  const std::size_t inputs = op >= Op::add ? 2 : 1;
  operands.expect(inputs, inputs);
  for (std::size_t i = 0; i < inputs; ++i) {
    const Operand& input = operands.input(i);
    require(!input.quant && (op == Op::widen || input.dtype == DType::int64), "input ", i, " is ",
            input, "; expected plain ", op == Op::widen ? "numbers" : "int64");
  }
  const Operand& output = operands.output();
  DType expected = op >= Op::equal ? DType::boolean : DType::int64;
  if (op == Op::narrow) expected = output.dtype;
  require(!output.quant && output.dtype == expected, "its output must be plain ", expected);
  operands.outputs[0].shape = broadcast(operands.input(0).shape, operands.input(inputs - 1).shape);
}

Kernel Float64::reference(const Operands& operands) const {
  const Operand& output = operands.output();
  const std::int64_t count = output.count();
  if (op == Op::widen) {
    return {.run = [count, from = operands.input(0).dtype](const Buffers& buffers) {
      for (std::int64_t i = 0; i < count; ++i) {
        buffers.output<std::int64_t>()[i] = float64_key(
            is_float(from) ? static_cast<double>(load_float(from, buffers.input(0), i))
                           : static_cast<double>(load_integer(from, buffers.input(0), i)));
      }
    }};
  }
  const std::size_t last = op >= Op::add ? 1 : 0;
  const BroadcastIndex a_index(operands.input(0).shape, output.shape);
  const BroadcastIndex b_index(operands.input(last).shape, output.shape);
  return {.run = [=, op = op, dtype = output.dtype](const Buffers& buffers) {
    for (std::int64_t i = 0; i < count; ++i) {
      const double result = float64_result(op, load_float64(buffers, 0, a_index(i)),
                                           load_float64(buffers, last, b_index(i)));
      if (op == Op::narrow || op >= Op::equal) {
        store_narrowed(dtype, buffers.output(), i, result);
      } else {
        buffers.output<std::int64_t>()[i] = float64_key(result);
      }
    }
  }};
}

}  // namespace kvant::core
