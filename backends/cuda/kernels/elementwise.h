#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/indexing.h"
#include "layers/math/binary.h"
#include "tensor/unary_function.h"

namespace kvant::core::cuda {

// Operands: input, output. A thread takes a run of the whole tensor.
struct MapFloats : IndependentThreads {
  Rows elements;
  Coding input;
  Coding output;
  bool has_function = false;
  UnaryFunction function;
};

// Operands: input, table, output. A thread takes a run of the whole tensor.
struct LookUp : IndependentThreads {
  Rows elements;
  DType bits = DType::uint8;  // an integer type as wide as the table's elements
};

// A tensor's scales and zero points, which lie as a tensor [outer, blocks, inner] does.
struct ParameterGrid {
  DType dtype = DType::float32;
  bool is_float = true;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  const float* scales = nullptr;
  const std::int32_t* zero_points = nullptr;
  Divisor inner;
  Divisor size;
  Divisor block_size;
  std::uint32_t blocks = 0;  // 0: one parameter for each place along the axis
};

// Converts between codes of any scheme. Operands: input, output. A thread takes a run of the whole
// tensor, so that no two share a byte.
struct ConvertCodes : IndependentThreads {
  Rows elements;
  ParameterGrid input;
  ParameterGrid output;
};

// Operands: a, b, output. A thread takes a run of a row, along which each input steps by one
// element or stays put.
struct Broadcast : IndependentThreads {
  Rows rows;
  Walk row_starts;
  Walk::Offsets steps;
  Coding a;
  Coding b;
  Coding output;
};

struct CombineCodes : Broadcast {
  CodeArithmetic arithmetic;
};

struct CombineFloats : Broadcast {
  BinaryOp op = BinaryOp::add;
  Limits limits;
};

// Operands: source, target. A thread copies one unit of 1 to 16 bytes.
struct CopyBox : IndependentThreads {
  int unit_bytes = 1;
  Walk walk;
  Walk::Offsets start;
};

}  // namespace kvant::core::cuda
