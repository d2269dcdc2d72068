#pragma once

#include "tensor/quant_params.h"
#include "tensor/quantize.h"

namespace kvant::core {

// All that is needed to read a tensor's bytes as real numbers.
struct TensorType {
  DType dtype = DType::float32;
  Shape shape;
  QuantParams quant;

  std::int64_t count() const { return shape.count(); }
  std::size_t bytes() const { return bytes_of(dtype, count()); }
  // Floats and codes stand for real numbers; plain integers and booleans for themselves.
  bool is_real() const { return is_float(dtype) || static_cast<bool>(quant) || is_block(dtype); }
  // Per-tensor codes of 8 or 16 bits: what activations are.
  bool is_narrow_codes() const {
    return quant.is_per_tensor() && (is_8_bit(dtype) || is_16_bit(dtype));
  }
  bool is_byte_codes() const { return quant.is_per_tensor() && is_8_bit(dtype); }
  bool same_encoding(const TensorType& other) const {
    return dtype == other.dtype && quant == other.quant;
  }
  // Whether these are narrow codes that rise with their real values, and that dequantizing and
  // quantizing again gives back. Not so for zero, negative, tiny and huge scales.
  bool has_faithful_codes() const;

  Quantize quantizer(std::int64_t parameter = 0) const;
  Dequantize dequantizer(std::int64_t parameter = 0) const;

  // Plain integers read as their own value, and are written rounded and clamped.
  void read_floats(const void* data, float* floats) const;
  void write_floats(const float* floats, void* data) const;

  bool operator==(const TensorType&) const = default;
};

std::string to_text(const TensorType& type);

}  // namespace kvant::core
