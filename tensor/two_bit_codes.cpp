#include "tensor/two_bit_codes.h"

#include "base/error.h"

namespace kvant::core {

Tensor from_2_bit_codes(DType dtype, const Shape& shape, const Bytes& packed) {
  const std::int64_t needed = divide_up(shape.count(), 4);
  require(needed == static_cast<std::int64_t>(packed.size()), "2-bit codes of the shape ", shape,
          " take ", needed, " bytes, not ", packed.size());
  Tensor codes(dtype, shape);
  const auto* from = packed.as<std::uint8_t>();
  auto* to = codes.data<std::uint8_t>();
  const std::size_t size = codes.bytes().size();
  const int sign_extension = dtype == DType::int4 ? 6 : 0;
  for (std::size_t i = 0; i < size; ++i) {
    const int pair = from[i / 2] >> i % 2 * 4;
    const int nibbles = (pair & 3) | (pair & 12) << 2;
    to[i] = static_cast<std::uint8_t>(nibbles | (nibbles & 0x22) * sign_extension);
  }
  if (shape.count() % 2 != 0) to[size - 1] &= 15;
  return codes;
}

}  // namespace kvant::core
