#include "layers/nn/attention.h"
#include "layers/nn/rotary_embedding.h"
#include "test/backends/cases.h"

namespace kvant::core::testing {
namespace {

// Some of the last `dims`, and each perhaps 1.
Shape broadcast_part(Case& c, Ints dims, std::int64_t fewest_axes = 0) {
  for (std::int64_t& size : dims) size = c.random.integer(0, 2) == 0 ? 1 : size;
  return Ints(dims.begin() + c.random.integer(0, std::ssize(dims) - fewest_axes), dims.end());
}

ValueId input_or_constant(Case& c, const Tensor& tensor) {
  if (c.random.integer(0, 3) == 0) return c.graph.add_constant(tensor);
  const ValueId id = c.input({tensor.dtype()}, tensor.shape());
  c.inputs.back() = tensor;
  return id;
}

// Each row hides some keys at either end, now and then all, and a few between.
ValueId random_mask(Case& c, const Shape& shape) {
  const bool is_boolean = c.random.flip();
  const Tensor mask = c.random.tensor(is_boolean ? DType::boolean : DType::float32, shape);
  const std::int64_t keys = shape.rank() == 0 ? 1 : shape[-1];
  for (std::int64_t row = 0; row < shape.count() / keys; ++row) {
    const std::int64_t first = c.random.flip() ? 0 : c.random.integer(0, keys / 2);
    const std::int64_t end = c.random.flip() ? keys : c.random.integer(0, keys);
    for (std::int64_t key = 0; key < keys; ++key) {
      const bool hides = key < first || key >= end || c.random.integer(0, 9) == 0;
      if (is_boolean) mask.data<std::uint8_t>()[row * keys + key] = hides ? 0 : 1;
      if (!is_boolean && hides) mask.data<float>()[row * keys + key] = -infinity;
    }
  }
  return input_or_constant(c, mask);
}

// A few lie outside the keys.
ValueId random_key_counts(Case& c, const Shape& shape, std::int64_t capacity) {
  Ints counts(shape.count());
  for (std::int64_t& count : counts) count = c.random.integer(-2, capacity + 2);
  return input_or_constant(
      c, Tensor::of_ints(c.random.pick({DType::int32, DType::int64}), shape, counts));
}

}  // namespace

void attention_case(Case& c) {
  const std::int64_t items = c.random.pick({1, 1, 2});
  const std::int64_t key_heads = c.random.pick({1, 2});
  const std::int64_t heads = key_heads * c.random.pick({1, 1, 3});
  const std::int64_t queries = c.size(c.random.pick({1, 4, 20, 130}));
  const std::int64_t capacity = c.size(queries > 20 ? 70 : c.random.pick({70, 70, 1200}));
  const std::int64_t width = c.size(20);
  ValueIds operands = {c.input({}, {items, heads, queries, width}),
                       c.input({}, {items, key_heads, capacity, width}),
                       c.input({}, {items, key_heads, capacity, c.size(queries > 4 ? 33 : 140)})};
  // It must spoil just the queries that read it.
  if (c.random.integer(0, 2) == 0) {
    const Tensor& spoilt = c.inputs[c.random.integer(1, 2)];
    spoilt.data<float>()[c.random.integer(0, spoilt.count() - 1)] =
        c.random.pick({infinity, not_a_number()});
  }
  Attention layer{.scale = c.random.pick({1.0F, 1.0F, 0.3F, -0.5F, 0.0F}),
                  .scales_by_width = c.random.flip(),
                  .soft_cap = c.random.pick({0.0F, 0.0F, 0.0F, 3.0F}),
                  .causal = c.random.flip()};
  if (layer.causal && c.random.flip()) layer.window = c.size(capacity);
  operands.resize(6, no_value);
  if (c.random.flip())
    operands[3] = random_mask(c, broadcast_part(c, {items, heads, queries, capacity}));
  if (c.random.flip()) operands[4] = random_key_counts(c, broadcast_part(c, {items}), capacity);
  if (layer.causal && c.random.integer(0, 2) == 0)
    operands[5] = random_key_counts(c, broadcast_part(c, {items, queries}), capacity);
  c.finish(c.add(layer, operands, {}));
}

void rotary_embedding_case(Case& c) {
  const RotaryEmbedding layer{c.random.flip(), c.random.flip()};
  const std::int64_t pairs = c.size(40);
  Ints dims(c.random.integer(1, 4));
  for (std::int64_t& size : dims) size = c.size(6);
  const Shape part = broadcast_part(c, dims, 1);
  const Shape table = part.with(part.rank() - 1, layer.has_angle_per_element ? 2 * pairs : pairs);
  dims.back() = 2 * pairs + c.random.pick({0, 0, 1, 7});
  const ValueIds operands = {c.input({}, dims),
                             input_or_constant(c, c.random.tensor(DType::float32, table)),
                             input_or_constant(c, c.random.tensor(DType::float32, table))};
  c.finish(c.add(layer, operands, {}));
}

}  // namespace kvant::core::testing
