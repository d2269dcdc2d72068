#pragma once

#include "layers/core/layer.h"
#include "layers/nn/gemm.h"

namespace kvant::core {

// The sizes of a matmul. An operand's matrix for item i of the batch starts at
// `strided_offset(i, batch, strides)`.
struct MatMulGeometry {
  Shape batch;
  std::int64_t rows = 1;
  std::int64_t depth = 0;
  std::int64_t columns = 1;
  Ints left_strides;
  Ints right_strides;
};

// Inputs: left [..., rows, depth], right [..., depth, columns], optional bias [columns], with
// NumPy's rules for batches and vectors. A fully connected layer is this with constant weights.
struct MatMul {
  static constexpr std::string_view name = "matmul";
  static constexpr Role role = Role::computes;
  static constexpr bool infers_partly = true;

  bool transpose_left = false;
  bool transpose_right = false;
  GemmOptions options;

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  std::int64_t multiply_accumulates(const Operands& operands) const;
  MatMulGeometry geometry(const Operands& operands) const;
  GemmSpec product(const Operands& operands) const;
};

}  // namespace kvant::core
