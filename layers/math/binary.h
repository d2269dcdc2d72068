#pragma once

#include "layers/core/float_kernel.h"
#include "layers/core/layer.h"
#include "tensor/binary_function.h"

namespace kvant::core {

// Adding, subtracting and multiplying narrow codes, without a division per element:
// `rounding(add_steps(a, a_multiplier, b, b_multiplier))` or `multiply_steps(a, b, a_multiplier)`.
struct CodeArithmetic {
  bool multiplies = false;
  std::int32_t a_zero_point = 0;
  std::int32_t b_zero_point = 0;
  float a_multiplier = 0;
  float b_multiplier = 0;
  Rounding rounding;

  KVANT_FUNCTOR float steps(std::int32_t a_code, std::int32_t b_code) const {
    const auto a = static_cast<float>(a_code - a_zero_point);
    const auto b = static_cast<float>(b_code - b_zero_point);
    return multiplies ? multiply_steps(a, b, a_multiplier)
                      : add_steps(a, a_multiplier, b, b_multiplier);
  }
};

// Arithmetic on two broadcast inputs: by `CodeArithmetic` where that applies, on 64-bit integers
// where all operands are plain, and otherwise on dequantized floats.
struct Binary {
  static constexpr std::string_view name = "binary";
  static constexpr Role role = Role::elementwise;

  BinaryOp op = BinaryOp::add;
  Clamp clamp;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::optional<CodeArithmetic> code_arithmetic(const Operands& operands) const;
  Traits traits() const;
};

// Finds the element of an input that an element of a broadcast output reads.
class BroadcastIndex {
 public:
  BroadcastIndex(const Shape& input, const Shape& output)
      : output_(output),
        strides_(broadcast_strides(input, output)),
        whole_(input.count() == output.count()) {}

  std::int64_t operator()(std::int64_t element) const {
    return whole_ ? element : strided_offset(element, output_, strides_);
  }

 private:
  Shape output_;
  Ints strides_;
  bool whole_;
};

}  // namespace kvant::core
