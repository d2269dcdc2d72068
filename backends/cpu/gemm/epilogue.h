#pragma once

#include <variant>

#include "backends/cpu/ops/byte_table.h"
#include "layers/math/binary.h"

namespace kvant::core::cpu {

// An element-wise layer, on 8-bit codes or on floats, that a convolution or matmul runs in place on
// each part of its output, while that is still in cache.
struct EpilogueStep {
  struct Table {
    std::optional<PiecewiseLinear> line;
  };
  struct FloatArithmetic {
    BinaryOp op = BinaryOp::add;
    FloatRange clamp;
    bool output_is_right = false;
  };

  // For `ByteArithmetic`, the output is its `a`.
  std::variant<Table, ByteArithmetic, UnaryFunction, FloatArithmetic> action;
  // The fused node's input that holds the table or the other operand.
  std::optional<std::size_t> input;

  bool is_arithmetic() const { return input && !std::holds_alternative<Table>(action); }
  void run(const MicroKernels& kernels, const Buffers& buffers, std::int64_t first,
           std::int64_t count) const;
};

struct Region;
using AfterRegion = std::function<void(const Buffers&, const Region&)>;

// Runs the steps on a part of an output with this many columns. Empty if there are none.
AfterRegion run_epilogue(const MicroKernels& kernels, const std::vector<EpilogueStep>& epilogue,
                         std::int64_t columns);
// For a kernel's name, as in "+table+arithmetic".
std::string epilogue_name(const std::vector<EpilogueStep>& epilogue);

// A convolution or matmul with its epilogue. Only this backend makes one, after shape inference.
struct Fused {
  static constexpr std::string_view name = "fused";
  static constexpr Role role = Role::opaque;

  Layer product;
  Operands gemm_operands;
  std::vector<EpilogueStep> epilogue;
  bool takes_codes = false;  // input 0 is the `DynamicCodes` of the left operand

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
