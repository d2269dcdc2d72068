#pragma once

#include "backends/cuda/kernels/coding.h"
#include "backends/cuda/kernels/launch.h"

// The kernels of `BlockMatMul`.
namespace kvant::core::cuda {

// A run of 32 quantized activations.
struct alignas(8) RunFacts {
  float scale;
  std::int16_t sums[2];  // of the codes of each half
};

// Operands: floats, codes, facts. A thread takes a run.
struct QuantizeRuns : IndependentThreads {};

// Weights by column and then by run. A run is 32 signed bytes; or 16 bytes of unsigned nibbles, the
// low ones for its first half.
struct BlockProduct {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::uint32_t runs = 0;
  bool has_nibbles = false;
  bool has_halves = false;  // whether each half of a run is a group
  std::int32_t zero = 0;
  const std::uint32_t* codes = nullptr;
  const float* scales = nullptr;   // by group
  const float* offsets = nullptr;  // null if there are none
  const float* bias = nullptr;
  Limits limits;
};

// Operands of both: codes, facts, output.
// For a few rows. A team takes an output; its lanes multiply runs, and all add them up in order.
struct BlockDots : Teams<8> {
  BlockProduct product;
};

// On tensor cores. A warp takes 16 rows of 32 columns.
struct BlockTiles : Teams<warp_size> {
  static constexpr std::uint32_t rows = 16;
  static constexpr std::uint32_t columns = 32;

  BlockProduct product;
};

}  // namespace kvant::core::cuda
