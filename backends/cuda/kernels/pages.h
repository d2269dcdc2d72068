#pragma once

#include "backends/cuda/kernels/indexing.h"
#include "layers/nn/paged_attention.h"

// A decoder's cache, and the attention over it. The position is an operand, so that one graph
// serves every token.
namespace kvant::core::cuda {

// Operands: the old cache, or null for zeros; the new one. It has nothing to do if they are one.
struct CopyPages : IndependentThreads {
  std::uint32_t quads = 0;  // of words
};

struct PageUse : IndependentThreads {
  PageLayout layout;
  std::uint32_t tokens = 0;
  std::uint32_t heads = 0;
  std::uint32_t capacity = 0;
  std::uint32_t window = 0;
  DType position_dtype = DType::int64;
};

// Operands: keys, values, position or null, cache, fault. A thread takes an element of each.
struct WritePages : PageUse {};

// Operands: queries, cache, position or null, scores and then spans, fault. A thread takes a score.
struct ScorePages : PageUse {
  std::uint32_t spans_offset = 0;  // in bytes, from the scores
};

// Operands: spans, shares, cache, output. A thread takes an element of the output.
struct SumPages : PageUse {};

}  // namespace kvant::core::cuda
