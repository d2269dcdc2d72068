#pragma once

#include "backends/cpu/micro_kernels.h"
#include "backends/cpu/threading/processors.h"
#include "graph/graph.h"

// The CPU backend's own rewrites. None changes a byte of any result.
namespace kvant::core::cpu {

// Nodes that no device has taken.
inline bool is_on_host(const Node& node) {
  return node.backend.empty() || node.backend == "cpu" || node.backend == "reference";
}

// Puts transposes around layers whose kernels want their operands in another order.
void arrange_axes(Graph& graph);

// Gives 8-bit activations the signedness that the dot product takes, by moving their zero points.
void unify_signs(Graph& graph, DType preferred);

// Moves tables, float functions and residual arithmetic into the convolution or matmul before them.
void fuse_epilogues(Graph& graph);

// Quantizes once what several dynamic products read, as those for queries, keys and values do.
void share_dynamic_codes(Graph& graph);

// Joins two matmuls and the softmax between them, if their scores would not fit in L2.
void fuse_attention(Graph& graph, const Caches& caches);

// The bytes that the graph's packed integer weights will take, for the most part.
std::int64_t packed_weight_bytes(const Graph& graph, const MicroKernels& kernels);

// Joins pointwise, depthwise and pointwise convolutions whose tensors would not fit in L2.
void chain_row_tiles(Graph& graph, const Caches& caches, bool takes_floats = true);

}  // namespace kvant::core::cpu
