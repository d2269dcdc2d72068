#include "layers/nn/paged_attention.h"

#include "layers/nn/softmax.h"

namespace kvant::core {
namespace {

constexpr float largest_half = 65504;

void check_heads(const Operand& heads) {
  require(heads.dtype == DType::float32 && heads.shape.rank() == 3 && is_known(heads.shape[1]) &&
              is_known(heads.shape[2]) && heads.shape[1] > 0 && heads.shape[2] > 0,
          "an operand is ", heads, "; expected float32 [tokens, heads, width]");
}

Shape cache_shape(std::int64_t pages, const PageLayout& layout) {
  return Shape::partial({pages, layout.key_heads, layout.rows(), PageLayout::tokens});
}

void check_cache(const Operand& cache, const PageLayout& layout) {
  require(cache.dtype == DType::float16 && cache.shape.rank() == 4 &&
              cache.shape == cache_shape(cache.shape[0], layout),
          "its cache is ", cache, "; expected float16 [pages, ", layout.key_heads, ", ",
          layout.rows(), ", ", PageLayout::tokens, "]");
}

void check_position(const Operand& position) {
  require(is_integer(position.dtype) && !position.quant && may_be_equal(position.count(), 1),
          "its position is ", position, "; expected one plain integer");
}

std::int64_t checked_position(DType dtype, const void* data, std::int64_t tokens,
                              std::int64_t capacity) {
  const std::int64_t position = data != nullptr ? load_integer(dtype, data, 0) : 0;
  require(position >= 0 && position <= capacity - tokens, tokens, " token(s) from the position ",
          position, " do not fit a cache that holds ", capacity);
  return position;
}

void narrow_saturated(const float* __restrict floats, std::int64_t count,
                      std::uint16_t* __restrict halves) {
  for (std::int64_t i = 0; i < count; ++i)
    halves[i] = narrow_to_half(clamped(floats[i], -largest_half, largest_half));
}

}  // namespace

KVANT_SETUP void AppendPages::infer(Operands& operands) const {
  const std::size_t first = starts_empty ? 0 : 1;
  operands.expect(2 + 2 * first, 2 + 2 * first);
  const Operand& keys = operands.input(first);
  const Operand& values = operands.input(first + 1);
  check_heads(keys);
  check_heads(values);
  require(may_be_equal(keys.shape, values.shape) && operands.output().dtype == DType::float16,
          "it cannot keep ", keys, " and ", values, " as ", operands.output().dtype);
  const PageLayout layout{keys.shape[1], keys.shape[2]};
  if (starts_empty) {
    const std::int64_t tokens = keys.shape[0];
    operands.outputs[0].shape = cache_shape(
        is_known(tokens) ? divide_up(tokens, PageLayout::tokens) : unknown_size, layout);
    return;
  }
  check_cache(operands.input(0), layout);
  check_position(operands.input(3));
  operands.outputs[0].shape = operands.input(0).shape;
}

KVANT_SETUP Kernel AppendPages::reference(const Operands& operands) const {
  const std::size_t first = starts_empty ? 0 : 1;
  const Shape& fresh = operands.input(first).shape;
  const PageLayout layout{fresh[1], fresh[2]};
  Kernel kernel;
  const auto row = kernel.reserve<std::uint16_t>(layout.width);
  kernel.run = [=, tokens = fresh[0], bytes = operands.output().bytes(),
                capacity = operands.output().shape[0] * PageLayout::tokens,
                dtype = operands.inputs.back()->dtype](const Buffers& buffers) {
    const std::int64_t position =
        checked_position(dtype, first > 0 ? buffers.input(3) : nullptr, tokens, capacity);
    auto* cache = buffers.output<std::uint16_t>();
    if (first == 0) std::memset(cache, 0, bytes);
    if (first > 0 && buffers.input(0) != cache) std::memcpy(cache, buffers.input(0), bytes);
    std::uint16_t* halves = row.in(buffers);
    for (std::int64_t token = position, at = 0; token < position + tokens; ++token) {
      for (std::int64_t head = 0; head < layout.key_heads; ++head, at += layout.width) {
        narrow_saturated(buffers.input<float>(first) + at, layout.width, halves);
        std::uint16_t* key = cache + layout.key_at(head, token, 0);
        for (std::int64_t i = 0; i < layout.width; ++i) key[i * PageLayout::tokens] = halves[i];
        for (std::int64_t i = 0; i < layout.width; i += PageLayout::tokens) {
          narrow_saturated(buffers.input<float>(first + 1) + at + i,
                           min(PageLayout::tokens, layout.width - i),
                           cache + layout.value_at(head, token, i));
        }
      }
    }
  };
  return kernel;
}

std::int64_t PagedAttentionSpec::position(const Buffers& buffers) const {
  return checked_position(position_dtype.value_or(DType::int64),
                          position_dtype ? buffers.input(2) : nullptr, tokens, capacity);
}

KVANT_SETUP void PagedAttention::fields(Fields& fields) {
  fields("scale", scale);
  fields("window", window);
}

KVANT_SETUP void PagedAttention::infer(Operands& operands) const {
  operands.expect(2, 3);
  require(Softmax::suits_beta(scale), "its scale is ", scale, "; expected a positive number");
  require(window >= 0, "its window is ", window, "; expected 0 or more");
  const Operand& queries = operands.input(0);
  const Operand& cache = operands.input(1);
  check_heads(queries);
  const std::int64_t key_heads = cache.shape.rank() == 4 ? cache.shape[1] : 1;
  check_cache(cache, {key_heads, queries.shape[2]});
  require(key_heads > 0 && queries.shape[1] % key_heads == 0, "its ", queries.shape[1],
          " heads make no whole groups for the ", key_heads, " of its keys");
  if (operands.has_input(2)) check_position(operands.input(2));
  require(operands.output().dtype == DType::float32, "its output is ", operands.output().dtype,
          "; expected float32");
  operands.outputs[0].shape = queries.shape;
}

PagedAttentionSpec PagedAttention::spec(const Operands& operands) const {
  const Shape& queries = operands.input(0).shape;
  const Shape& cache = operands.input(1).shape;
  PagedAttentionSpec spec{{cache[1], queries[2]},        queries[0], queries[1],
                          cache[0] * PageLayout::tokens, window,     scale};
  if (operands.has_input(2)) spec.position_dtype = operands.input(2).dtype;
  return spec;
}

KVANT_SETUP Kernel PagedAttention::reference(const Operands& operands) const {
  const PagedAttentionSpec use = spec(operands);
  Kernel kernel;
  const auto row_of_shares = kernel.reserve<float>(use.capacity);
  kernel.run = [use, row_of_shares](const Buffers& buffers) {
    const PageLayout& layout = use.layout;
    const std::int64_t position = use.position(buffers);
    const auto* cache = buffers.input<std::uint16_t>(1);
    float* shares = row_of_shares.in(buffers);
    for (std::int64_t row = 0; row < use.tokens * use.heads && !is_cancelled(); ++row) {
      const KeySpan span = use.span(position + row / use.heads);
      const std::int64_t head = row % use.heads / use.group();
      const float* query = buffers.input<float>(0) + row * layout.width;
      for (std::int64_t key = span.first; key < span.end; ++key) {
        shares[key] = 0;
        for (std::int64_t i = 0; i < layout.width; ++i) {
          shares[key] = fused_multiply_add(query[i], widen_half(cache[layout.key_at(head, key, i)]),
                                           shares[key]);
        }
      }
      Softmax{.beta = use.scale}.compute_line(shares + span.first, shares + span.first, span.size(),
                                              1);
      for (std::int64_t i = 0; i < layout.width; ++i) {
        float sum = 0;
        for (std::int64_t key = span.first; key < span.end; ++key)
          sum = fused_multiply_add(shares[key], widen_half(cache[layout.value_at(head, key, i)]),
                                   sum);
        buffers.output<float>()[row * layout.width + i] = sum + 0.0F;
      }
    }
  };
  return kernel;
}

// As if the cache were full.
std::int64_t PagedAttention::multiply_accumulates(const Operands& operands) {
  return 2 * operands.input(0).count() * operands.input(1).shape[0] * PageLayout::tokens;
}

}  // namespace kvant::core
