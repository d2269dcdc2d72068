#include "layers/math/binary.h"

#include <algorithm>

#include "layers/math/float64.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Plain integers to a real power, in float64 and rounded toward zero.
KVANT_SETUP Kernel integer_power_kernel(const Operands& operands, const Clamp& clamp) {
  const Operand& output = operands.output();
  const TensorType& exponent_type = operands.input(1);
  const BroadcastIndex base_index(operands.input(0).shape, output.shape);
  const BroadcastIndex exponent_index(exponent_type.shape, output.shape);
  Kernel kernel;
  const auto exponents = kernel.reserve<float>(exponent_type.count());
  kernel.run = [=, base_type = operands.input(0).dtype, type = output.dtype,
                count = output.count()](const Buffers& buffers) {
    exponent_type.read_floats(buffers.input(1), exponents.in(buffers));
    for (std::int64_t i = 0; i < count; ++i) {
      const double base = load_double(base_type, buffers.input(0), base_index(i));
      const double power = float64_power(base, exponents.in(buffers)[exponent_index(i)]);
      store_double(type, buffers.output(), i, clamped<double>(power, clamp.lowest, clamp.highest));
    }
  };
  return kernel;
}

}  // namespace

KVANT_SETUP void Binary::fields(Fields& fields) {
  fields.choice(
      "op", op,
      {"add", "subtract", "multiply", "divide", "minimum", "maximum", "prelu", "squared_difference",
       "power", "floor_divide", "floor_remainder", "truncated_remainder", "atan2"});
  clamp.fields(fields);
}

KVANT_SETUP void Binary::infer(Operands& operands) {
  operands.expect(2, 2);
  clamp.check();
  const Operand& a = operands.input(0);
  const Operand& b = operands.input(1);
  const Operand& output = operands.output();
  if (op == BinaryOp::atan2) operands.expect_reals();
  // Only a power may mix plain integers with reals.
  require(a.is_real() == output.is_real() && (b.is_real() == a.is_real() || op == BinaryOp::power),
          "it cannot take ", a, " and ", b, " to ", output.dtype);
  operands.outputs[0].shape = broadcast(a.shape, b.shape);
}

std::optional<CodeArithmetic> Binary::code_arithmetic(const Operands& operands) const {
  const Operand& a = operands.input(0);
  const Operand& b = operands.input(1);
  const Operand& output = operands.output();
  if ((op != BinaryOp::add && op != BinaryOp::subtract && op != BinaryOp::multiply) ||
      !a.is_narrow_codes() || !b.is_narrow_codes() || !output.is_narrow_codes()) {
    return std::nullopt;
  }
  const bool multiplies = op == BinaryOp::multiply;
  const double b_scale = op == BinaryOp::subtract ? -b.quant.scale() : b.quant.scale();
  const CodeArithmetic arithmetic{
      .multiplies = multiplies,
      .a_zero_point = a.quant.zero_point(),
      .b_zero_point = b.quant.zero_point(),
      .a_multiplier =
          scale_ratio(a.quant.scale() * (multiplies ? b_scale : 1), output.quant.scale()),
      .b_multiplier = multiplies ? 0 : scale_ratio(b_scale, output.quant.scale()),
      .rounding = clamp.rounding(output)};
  // Past this, one term could overflow and hide the other.
  const bool tame =
      magnitude(arithmetic.a_multiplier) < 0x1p90F && magnitude(arithmetic.b_multiplier) < 0x1p90F;
  return tame ? std::optional(arithmetic) : std::nullopt;
}

KVANT_SETUP Kernel Binary::reference(const Operands& operands) const {
  const Operand& output = operands.output();
  const std::int64_t count = output.count();
  const BroadcastIndex a_index(operands.input(0).shape, output.shape);
  const BroadcastIndex b_index(operands.input(1).shape, output.shape);
  const auto on_integers = [&](auto function) -> Kernel {
    return {.run = [=, a_type = operands.input(0).dtype, b_type = operands.input(1).dtype,
                    type = output.dtype](const Buffers& buffers) {
      for (std::int64_t i = 0; i < count; ++i) {
        store_integer(type, buffers.output(), i,
                      function(load_integer(a_type, buffers.input(0), a_index(i)),
                               load_integer(b_type, buffers.input(1), b_index(i))));
      }
    }};
  };

  if (const auto found = code_arithmetic(operands)) {
    return on_integers([codes = *found](std::int64_t a, std::int64_t b) {
      return codes.rounding(
          codes.steps(static_cast<std::int32_t>(a), static_cast<std::int32_t>(b)));
    });
  }
  if (!output.is_real() && !operands.input(1).is_real()) {
    const Rounding whole{0, INT64_MIN, INT64_MAX};
    return on_integers(
        [op = op, lowest = whole(clamp.lowest), highest = whole(clamp.highest)](
            std::int64_t a, std::int64_t b) { return clamped(apply(op, a, b), lowest, highest); });
  }
  if (!output.is_real()) return integer_power_kernel(operands, clamp);
  return float_kernel(operands, {.run = [=, *this](const Buffers& buffers) {
                        for (std::int64_t i = 0; i < count; ++i) {
                          buffers.output<float>()[i] =
                              clamp(apply(op, buffers.input<float>(0)[a_index(i)],
                                          buffers.input<float>(1)[b_index(i)]));
                        }
                      }});
}

Traits Binary::traits() const {
  constexpr BinaryOp smooth[] = {BinaryOp::add,    BinaryOp::subtract, BinaryOp::multiply,
                                 BinaryOp::divide, BinaryOp::minimum,  BinaryOp::maximum,
                                 BinaryOp::prelu};
  return {.magnifies_errors = std::ranges::count(smooth, op) == 0,
          .magnifies_errors_of_input_1 = op == BinaryOp::divide};
}

}  // namespace kvant::core
