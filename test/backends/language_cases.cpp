#include "layers/nn/block_matmul.h"
#include "layers/nn/matmul.h"
#include "layers/nn/paged_attention.h"
#include "layers/shape/gather.h"
#include "tensor/block_types.h"
#include "tensor/elements.h"
#include "test/backends/cases.h"

namespace kvant::core::testing {
namespace {

// As ONNX and TFLite store them: codes, and a float32 scale for each block.
ValueId random_scaled_blocks(Case& c, std::int64_t columns, std::int64_t runs) {
  const DType dtype = c.random.pick({DType::int4, DType::uint4, DType::int8, DType::uint8});
  const std::int64_t block = std::int64_t{run_terms} * c.random.pick({1, 1, 2, 4});
  const bool is_centred = c.random.flip();
  QuantParams::Scales scales;
  QuantParams::ZeroPoints zero_points;
  for (std::int64_t i = 0; i < columns * runs; ++i) {
    scales.push_back(c.random.real(0.001F, 0.1F));
    zero_points.push_back(static_cast<std::int32_t>(
        is_centred ? (lowest_code(dtype) + highest_code(dtype) + 1) / 2
                   : c.random.integer(lowest_code(dtype), highest_code(dtype))));
  }
  return c.constant({dtype, QuantParams::per_block(1, block, scales, zero_points)},
                    {columns, runs * block});
}

ValueId rows_for(Case& c, ValueId weights) {
  const ValueId x = c.input({}, {c.size(c.random.pick({1, 5, 40})), c.graph[weights].shape[1]});
  const Tensor& values = c.inputs.back();
  // The largest sums that codes can make, and runs that have no usual scale.
  if (c.random.integer(0, 4) == 0)
    std::fill_n(values.data<float>(), min<std::int64_t>(64, values.count()),
                c.random.pick({-3.0F, 3.0F, 0.0F, 1e-38F}));
  if (c.random.integer(0, 9) == 0)
    values.data<float>()[c.random.integer(0, values.count() - 1)] =
        c.random.pick({infinity, not_a_number()});
  return x;
}

ValueId maybe_bias(Case& c, ValueId weights) {
  return c.random.flip() ? c.constant({}, {c.graph[weights].shape[0]}) : no_value;
}

// As tied embeddings do.
void also_gather(Case& c, ValueId weights) {
  const ValueId ids = c.input({DType::int64}, {3});
  const std::int64_t last = c.graph[weights].shape[0] - 1;
  c.inputs.back() = Tensor::of_ints(DType::int64, {3}, {last, c.random.integer(0, last), 0});
  c.graph.add_output("rows", c.add(Gather{.wraps = false}, {weights, ids}, {}));
}

}  // namespace

void block_matmul_case(Case& c) {
  const std::int64_t columns = c.size(70);
  const auto dtype = static_cast<DType>(
      c.random.integer(static_cast<int>(DType::q4_0) - 3, static_cast<int>(DType::iq4_xs)));
  const ValueId weights =
      is_block(dtype)
          ? c.constant({dtype},
                       {columns, block_type(dtype).form.terms *
                                     c.size(block_type(dtype).form.terms > run_terms ? 2 : 9)})
          : random_scaled_blocks(c, columns, c.size(3));
  BlockMatMul layer;
  if (c.random.integer(0, 3) == 0) layer.clamp = {0, 6};
  c.finish(c.add(layer, {rows_for(c, weights), weights, maybe_bias(c, weights)}, {}));
  if (is_block(dtype)) also_gather(c, weights);
}

void half_matmul_case(Case& c) {
  const ValueId weights =
      c.constant({c.random.pick({DType::float16, DType::bfloat16})}, {c.size(70), c.size(100)});
  c.finish(c.add(MatMul{.transpose_right = true},
                 {rows_for(c, weights), weights, maybe_bias(c, weights)}, {}));
  also_gather(c, weights);
}

void paged_attention_case(Case& c) {
  const PageLayout layout{c.size(3), c.size(c.random.pick({20, 70}))};
  const std::int64_t tokens = c.size(c.random.pick({1, 4, 40}));
  const Shape fresh = {tokens, layout.key_heads, layout.width};
  const ValueId queries = c.input({}, fresh.with(1, layout.key_heads * c.size(tokens > 4 ? 3 : 7)));
  const ValueId keys = c.input({}, fresh);
  const ValueId values = c.input({}, fresh);
  if (c.random.integer(0, 3) == 0) {
    const Tensor& spoilt = c.inputs[c.random.integer(1, 2)];
    spoilt.data<float>()[c.random.integer(0, spoilt.count() - 1)] =
        c.random.pick({1e9F, not_a_number()});
  }
  const PagedAttention layer{c.random.real(0.05F, 1), c.random.flip() ? 0 : c.size(70)};
  if (c.random.integer(0, 3) == 0) {
    const ValueId cache =
        c.add(AppendPages{.starts_empty = true}, {keys, values}, {DType::float16});
    return c.finish(c.add(layer, {queries, cache}, {}));
  }
  const std::int64_t pages =
      divide_up(tokens, PageLayout::tokens) + c.random.integer(0, tokens > 4 ? 2 : 12);
  const ValueId past =
      c.input({DType::float16}, {pages, layout.key_heads, layout.rows(), PageLayout::tokens});
  const ValueId position = c.input({DType::int64}, {1});
  c.inputs.back() = Tensor::of_ints(DType::int64, {1},
                                    {c.random.integer(0, pages * PageLayout::tokens - tokens)});
  const ValueId cache = c.add(AppendPages{}, {past, keys, values, position}, {DType::float16});
  c.finish(c.add(layer, {queries, cache, position}, {}));
}

}  // namespace kvant::core::testing
