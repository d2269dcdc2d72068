#pragma once

#include "tensor/dtype.h"
#include "tensor/scalar.h"

// One element of a type that is known only at run time.
namespace kvant::core {

// For integer and boolean types. A uint64 gives its bits.
KVANT_FUNCTOR std::int64_t load_integer(DType dtype, const void* data, std::int64_t index) {
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  switch (dtype) {
    case DType::int8:
      return static_cast<const std::int8_t*>(data)[index];
    case DType::uint8:
      return bytes[index];
    case DType::int16:
      return static_cast<const std::int16_t*>(data)[index];
    case DType::uint16:
      return static_cast<const std::uint16_t*>(data)[index];
    case DType::int32:
      return static_cast<const std::int32_t*>(data)[index];
    case DType::uint32:
      return static_cast<const std::uint32_t*>(data)[index];
    case DType::int64:
    case DType::uint64:
      return static_cast<const std::int64_t*>(data)[index];
    case DType::int4:
      return ((bytes[index >> 1] >> (index & 1) * 4 & 15) ^ 8) - 8;
    case DType::uint4:
      return bytes[index >> 1] >> (index & 1) * 4 & 15;
    default:
      return bytes[index] != 0 ? 1 : 0;
  }
}

// Keeps the low bits of a value that does not fit.
KVANT_FUNCTOR void store_integer(DType dtype, void* data, std::int64_t index, std::int64_t value) {
  auto* bytes = static_cast<std::uint8_t*>(data);
  switch (dtype) {
    case DType::int8:
    case DType::uint8:
      bytes[index] = static_cast<std::uint8_t>(value);
      break;
    case DType::int16:
    case DType::uint16:
      static_cast<std::uint16_t*>(data)[index] = static_cast<std::uint16_t>(value);
      break;
    case DType::int32:
    case DType::uint32:
      static_cast<std::int32_t*>(data)[index] = static_cast<std::int32_t>(value);
      break;
    case DType::int64:
    case DType::uint64:
      static_cast<std::int64_t*>(data)[index] = value;
      break;
    case DType::int4:
    case DType::uint4: {
      const auto shift = (index & 1) * 4;
      const auto other = bytes[index >> 1] & (0xf0 >> shift);
      bytes[index >> 1] = static_cast<std::uint8_t>(other | (value & 15) << shift);
      break;
    }
    default:
      bytes[index] = value != 0 ? 1 : 0;
  }
}

KVANT_FUNCTOR float load_float(DType dtype, const void* data, std::int64_t index) {
  if (dtype == DType::float32) return static_cast<const float*>(data)[index];
  if (dtype == DType::float16) return widen_half(static_cast<const std::uint16_t*>(data)[index]);
  if (dtype == DType::bfloat16) return widen_bfloat(static_cast<const std::uint16_t*>(data)[index]);
  if (dtype == DType::float64) return static_cast<float>(static_cast<const double*>(data)[index]);
  if (dtype == DType::uint64)
    return static_cast<float>(static_cast<const std::uint64_t*>(data)[index]);
  return static_cast<float>(load_integer(dtype, data, index));
}

// For float types.
KVANT_FUNCTOR void store_float(DType dtype, void* data, std::int64_t index, float value) {
  if (dtype == DType::float32) {
    static_cast<float*>(data)[index] = value;
  } else if (dtype == DType::float64) {
    static_cast<double*>(data)[index] = value;
  } else {
    static_cast<std::uint16_t*>(data)[index] =
        dtype == DType::float16 ? narrow_to_half(value) : narrow_to_bfloat(value);
  }
}

// For all types.
double load_double(DType dtype, const void* data, std::int64_t index);
// Integers round toward zero and saturate, and NaN gives 0.
void store_double(DType dtype, void* data, std::int64_t index, double value);

}  // namespace kvant::core
