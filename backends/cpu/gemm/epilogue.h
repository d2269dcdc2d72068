#pragma once

#include "backends/cpu/ops/byte_table.h"
#include "layers/math/binary.h"

namespace kvant::core::cpu {

// An element-wise layer on 8-bit codes that a product runs in place on each row tile of its output,
// while that is still in L1.
struct EpilogueStep {
  // The fused node's input that holds the table, or the other operand of `arithmetic`.
  std::size_t input = 0;
  std::optional<ByteArithmetic> arithmetic;  // the product's output is its `a`
  std::optional<PiecewiseLinear> line;       // of the table

  void run(const MicroKernels& kernels, const Buffers& buffers, std::int64_t first,
           std::int64_t count) const {
    std::uint8_t* codes = buffers.output<std::uint8_t>() + first;
    const auto* operand = buffers.input<std::uint8_t>(input);
    if (arithmetic) {
      kernels.byte_arithmetic(*arithmetic, codes, operand + first, codes, as_count(count));
    } else {
      look_up(kernels, line, operand, codes, codes, as_count(count));
    }
  }
};

// A convolution or matmul with its epilogue. Only this backend makes one, after shape inference.
struct Fused {
  static constexpr std::string_view name = "fused";
  static constexpr Role role = Role::opaque;

  Layer product;
  Operands gemm_operands;
  std::vector<EpilogueStep> epilogue;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands) const { operands.outputs[0].shape = gemm_operands.output().shape; }
  Kernel reference(const Operands& /*operands*/) const {
    fail(Fault::unsupported, "only the cpu backend runs it");
  }
  std::int64_t multiply_accumulates(const Operands& /*operands*/) const {
    return product.multiply_accumulates(gemm_operands);
  }
};

// The parameters of `MicroKernels::byte_arithmetic`, if that computes this layer.
std::optional<ByteArithmetic> byte_arithmetic_of(const Binary& layer, const Operands& operands);

}  // namespace kvant::core::cpu
