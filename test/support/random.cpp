#include "test/support/random.h"

#include "tensor/block_types.h"
#include "tensor/elements.h"

namespace kvant::core::testing {

std::uint64_t Random::next() {  // SplitMix64
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

std::int64_t Random::integer(std::int64_t lowest, std::int64_t highest) {
  const std::uint64_t span =
      static_cast<std::uint64_t>(highest) - static_cast<std::uint64_t>(lowest) + 1;
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(lowest) +
                                   (span == 0 ? next() : next() % span));
}

float Random::real(float lowest, float highest) {
  return lowest + (highest - lowest) * (static_cast<float>(next() >> 40) * 0x1p-24F);
}

Tensor Random::tensor(DType dtype, const Shape& shape, float size) {
  Tensor result(dtype, shape);
  if (is_block(dtype)) {
    const BlockType& type = block_type(dtype);
    const int field_bits = type.form.field_bits;
    const float scale =
        size / static_cast<float>(1 << (type.form.is_nonlinear ? 8 : type.form.bits) << field_bits);
    for (std::size_t at = 0; at < result.bytes().size(); at += type.bytes) {
      auto* block = result.data<std::uint8_t>() + at;
      for (int i = 0; i < type.bytes; ++i) block[i] = static_cast<std::uint8_t>(integer(0, 255));
      store_float(DType::float16, block + type.scale_offset, 0, real(-scale, scale));
      if (type.form.has_min)
        store_float(DType::float16, block + type.scale_offset, 1,
                    real(-size, size) / static_cast<float>(2 << field_bits));
    }
    return result;
  }
  const std::int64_t lowest = lowest_code(dtype);
  const std::int64_t highest = highest_code(dtype);
  for (std::int64_t i = 0, count = shape.count(); i < count; ++i) {
    if (is_float(dtype)) {
      store_float(dtype, result.data(), i, real(-size, size));
    } else {
      store_integer(dtype, result.data(), i, integer(lowest, highest));
    }
  }
  return result;
}

QuantParams Random::activation(DType dtype, float range) {
  const std::int64_t span = highest_code(dtype) - lowest_code(dtype);
  const float scale = range * real(0.7F, 1.4F) / static_cast<float>(span);
  return QuantParams::per_tensor(
      scale, static_cast<std::int32_t>(lowest_code(dtype) + integer(span / 8, span - span / 8)));
}

}  // namespace kvant::core::testing
