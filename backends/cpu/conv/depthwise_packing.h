#pragma once

#include "backends/cpu/gemm/integer_problem.h"

namespace kvant::core::cpu {

// A depthwise convolution on dot products. A group of input rows is interleaved into a line of
// words, so that one instruction does a column of the window. The rows that fill up the groups are
// not wasted: with shifted weights, the same lines serve a block of several output rows.
struct DepthwiseLayout {
  std::int64_t group;           // input rows in a line
  std::int64_t lines;           // that a block reads
  std::int64_t phases = 1;      // with dilation, every `phases`th output row is an image of its own
  std::int64_t block_rows = 1;  // output rows of a block
  std::int64_t line_step;       // lines from one block to the next
  std::int64_t pixels = 1;      // side by side in one place, so that vectors are full
  // The window's columns from one place to the next, if a sliding kernel applies; else 0.
  std::int64_t slide = 0;

  DepthwiseLayout(const IntegerProblem& problem, const DotFormat& format, bool has_sliding_kernels);
};

struct PackedDepthwise {
  Bytes weights;  // [row of the block][vector][part][line][column][lane][group]
  // Bytes cannot hold all 9 bits of a weight less its zero point, so it may be a sum of parts.
  std::int64_t parts = 1;
  std::vector<std::int32_t> column_sums;
};

PackedDepthwise pack_depthwise(const IntegerProblem& problem, const DepthwiseLayout& layout,
                               const DotFormat& format, WeightCache& cache);

}  // namespace kvant::core::cpu
