#pragma once

#include "backends/cuda/kernels/indexing.h"
#include "layers/nn/attention.h"
#include "layers/nn/rotary_embedding.h"
#include "tensor/summation.h"

// Attention is four kernels in turn. Its scores are [rows, capacity] in scratch memory, and each
// row's start with the first key of its span.
namespace kvant::core::cuda {

// Operands: mask, lengths and positions, each or null; spans. A thread takes a row.
struct FindKeySpans : IndependentThreads {
  AttentionSpec spec;
};

// Operands: queries, keys, mask or null, spans, scores. A thread takes a score.
struct ScoreKeys : IndependentThreads {
  AttentionSpec spec;
  Divisor capacity;
};

// Operands: spans; scores, which become their softmax. A team takes a row.
struct ShareOutScores : Teams<sum_lanes> {
  std::uint32_t capacity = 0;
  float beta = 1;
};

// Operands: spans, shares, values, output. A thread takes an element of the output.
struct SumValues : IndependentThreads {
  AttentionSpec spec;
  Divisor value_width;
};

// Operands: input, cosines, sines, output. A thread takes an element.
struct TurnPairs : IndependentThreads {
  RotarySpec spec;
  Divisor length;
  Walk angles;  // by row
};

}  // namespace kvant::core::cuda
