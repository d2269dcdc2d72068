#pragma once

#include "layers/core/layer.h"

// Quantization whose parameters are tensors, so that they may be computed while the model runs.
// Codes are plain integers here. Lowering replaces the first two once their parameters are known.
namespace kvant::core {

// One scale is for the whole tensor. More are along `axis`, in blocks if `block_size` is not 0.
struct ParameterLayout {
  std::int64_t axis = 1;
  std::int64_t block_size = 0;

  void fields(Fields& fields);
  QuantParams::Scheme scheme(const Shape& scales) const;
};

// Inputs: float32 x, float32 scales, optional zero points of the output's type.
struct QuantizeLinear {
  static constexpr std::string_view name = "quantize_linear";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  ParameterLayout layout;

  void fields(Fields& fields) { layout.fields(fields); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

// Inputs: codes, float32 scales, optional zero points of the codes' type. The output is float32.
struct DequantizeLinear {
  static constexpr std::string_view name = "dequantize_linear";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  ParameterLayout layout;

  void fields(Fields& fields) { layout.fields(fields); }
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

// Quantizes float32 by `dynamic_quantizer`. Outputs: uint8 codes, their scale and their zero point.
struct DynamicQuantize {
  static constexpr std::string_view name = "dynamic_quantize";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
