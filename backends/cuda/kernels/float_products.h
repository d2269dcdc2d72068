#pragma once

#include "backends/cuda/kernels/gemm.h"

// Matmuls whose left operand is float32.
namespace kvant::core::cuda {

// Operands: left, right, output, all float32. A block takes a square of outputs, and goes through
// the terms a slice at a time in shared memory. Each output is still one chain, in order.
struct FloatTiles {
  static constexpr bool cooperates = true;
  static constexpr int threads = 256;
  static constexpr std::uint32_t side = 64;
  static constexpr std::uint32_t slice = 16;
  static constexpr std::uint32_t pitch = side + 4;
  static constexpr int shared_bytes = 2 * slice * pitch * 4;

  PlainGemm product;
  Divisor row_tiles;
  Divisor column_tiles;
};

// Dynamic quantization is these three, with a product of bytes before the last. A run is the floats
// that share a range.
struct RunRange {
  float scale;
  std::int32_t zero_point;
};

// Operands: floats, ranges. A team takes a run.
struct FindRanges : Teams<warp_size> {
  std::uint32_t length = 0;
};

// Operands: floats, ranges, codes less 128. A thread takes an element.
struct QuantizeByRange : IndependentThreads {
  Divisor length;
};

// Operands: int32 sums, ranges, output. A thread takes an output.
struct ScaleByRange : IndependentThreads {
  struct Column {
    std::int32_t weight_sum = 0;
    float scale = 1;
    float bias = 0;
  };

  Divisor columns;
  Divisor run_rows;
  const Column* by_column = nullptr;
  float output_scale = 1;
  GemmOutput output;
};

}  // namespace kvant::core::cuda
