#include "layers/quant/round_float.h"

#include <array>
#include <cmath>

#include "tensor/elements.h"

namespace kvant::core {
namespace {

struct SmallFloat {
  int sign_bit;
  int mantissa_bits;
  int least_exponent;  // of normal numbers
  float largest;
  bool has_infinity;
  bool has_negative_zero;  // or else those bits are NaN
};

// In the order of `RoundFloat::Format`.
constexpr SmallFloat small_floats[] = {
    {0x80, 3, -6, 448, false, true},   {0x80, 3, -7, 240, false, false},
    {0x80, 2, -14, 57344, true, true}, {0x80, 2, -15, 57344, false, false},
    {0x8, 1, 0, 6, false, true},
};

float small_float_value(const SmallFloat& format, int bits) {
  if (bits == format.sign_bit && !format.has_negative_zero) return not_a_number();
  const int one = 1 << format.mantissa_bits;
  const int exponent = bits % format.sign_bit / one;
  float size = std::ldexp(static_cast<float>(bits % one + (exponent > 0 ? one : 0)),
                          max(exponent - 1, 0) + format.least_exponent - format.mantissa_bits);
  if (size > format.largest) {
    if (!format.has_infinity || bits % one != 0) return not_a_number();
    size = infinity;
  }
  return bits >= format.sign_bit ? -size : size;
}

// Without branches, so that it vectorizes.
void round_to_small_floats(const SmallFloat& format, float too_large, const float* input,
                           float* output, std::int64_t count) {
  const std::int32_t least = (127 + format.least_exponent) << 23;
  const std::int32_t dropped_bits = (23 - format.mantissa_bits) << 23;
  const auto largest = bit_cast<std::int32_t>(format.largest);
  const auto overflow = bit_cast<std::int32_t>(too_large);
  const std::int32_t sign_of_zero = format.has_negative_zero ? INT32_MIN : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = bit_cast<std::int32_t>(input[i]);
    const std::int32_t size = min(bits & INT32_MAX, 147 << 23);
    // A sum with this has its last place where the format has.
    const auto shifter = bit_cast<float>(max(size & 0x7f800000, least) + dropped_bits);
    const auto rounded = bit_cast<std::int32_t>((bit_cast<float>(size) + shifter) - shifter);
    const std::int32_t kept = rounded > largest ? overflow : rounded;
    const std::int32_t result = kept | (bits & (kept == 0 ? sign_of_zero : INT32_MIN));
    const bool lost = max(bits & INT32_MAX, kept) > 0x7f800000;
    output[i] = bit_cast<float>(lost ? std::int32_t{canonical_nan_bits} : result);
  }
}

}  // namespace

KVANT_SETUP void RoundFloat::fields(Fields& fields) {
  fields.choice("format", format, {"e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e2m1"});
  fields("saturates", saturates);
}

KVANT_SETUP void RoundFloat::infer(Operands& operands) {
  operands.expect(1, 1);
  require(operands.input(0).dtype == DType::float32 && operands.output().dtype == DType::float32,
          "it takes float32 to float32, not ", operands.input(0).dtype, " to ",
          operands.output().dtype);
  operands.outputs[0].shape = operands.input(0).shape;
}

KVANT_SETUP Kernel RoundFloat::reference(const Operands& operands) const {
  const SmallFloat facts = small_floats[static_cast<int>(format)];
  float too_large = facts.has_infinity ? infinity : not_a_number();
  if (saturates || format == Format::e2m1) too_large = facts.largest;
  return {.run = [=, count = operands.output().count()](const Buffers& buffers) {
    round_to_small_floats(facts, too_large, buffers.input<float>(0), buffers.output<float>(),
                          count);
  }};
}

Tensor widen_small_floats(RoundFloat::Format format, const Tensor& codes) {
  const SmallFloat& facts = small_floats[static_cast<int>(format)];
  std::array<float, 256> values = {};
  for (int bits = 0; bits < 2 * facts.sign_bit; ++bits)
    values[bits] = small_float_value(facts, bits);
  Tensor floats(DType::float32, codes.shape());
  const void* from = codes.data();
  auto* to = floats.data<float>();
  for (std::int64_t i = 0, count = codes.count(); i < count; ++i)
    to[i] = values[load_integer(codes.dtype(), from, i)];
  return floats;
}

}  // namespace kvant::core
