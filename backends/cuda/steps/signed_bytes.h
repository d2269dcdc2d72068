#pragma once

#include "backends/cuda/steps/gemm_form.h"

// Kernels multiply signed bytes, whatever the type of the codes.
namespace kvant::core::cuda {

constexpr std::uint32_t in_each_byte(std::int64_t byte) {
  return static_cast<std::uint32_t>(byte & 255) * 0x01010101U;
}

// What makes a code of up to 8 bits a signed byte when it is subtracted.
inline std::int32_t sign_shift(const TensorType& type) {
  return type.dtype == DType::uint8 ? 128 : 0;
}

inline std::uint32_t signed_zero_point(const TensorType& type, std::int64_t parameter = 0) {
  return type.quant.zero_point(parameter) - sign_shift(type);
}

inline ColumnEnding column_ending(const GemmForm& form, const Operands& operands,
                                  std::int64_t column) {
  const Requantization ending = form.ending(operands, column);
  return {static_cast<std::uint32_t>(ending.integer_bias), 0, ending.multiplier, ending.bias};
}

}  // namespace kvant::core::cuda
