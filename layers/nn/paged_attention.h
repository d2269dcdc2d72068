#pragma once

#include "layers/nn/attention.h"

// A decoder's attention, over a cache of half-precision keys and values.
//
// The cache is float16 [pages, key heads, rows, 32], and a page holds 32 tokens. So it grows by
// appending pages, and a matmul reads it as it lies. For each head a page has first its keys,
// transposed: a row for each element. Then come its values in strips of 32 elements, the last one
// padded: a row for each token.
namespace kvant::core {

struct PageLayout {
  static constexpr std::int64_t tokens = 32;

  std::int64_t key_heads = 0;
  std::int64_t width = 0;

  KVANT_FUNCTOR std::int64_t strips() const { return (width + tokens - 1) / tokens; }
  KVANT_FUNCTOR std::int64_t rows() const { return width + strips() * tokens; }
  KVANT_FUNCTOR std::int64_t page_size() const { return key_heads * rows() * tokens; }
  KVANT_FUNCTOR std::int64_t key_at(std::int64_t head, std::int64_t token,
                                    std::int64_t element) const {
    return token / tokens * page_size() + (head * rows() + element) * tokens + token % tokens;
  }
  KVANT_FUNCTOR std::int64_t value_at(std::int64_t head, std::int64_t token,
                                      std::int64_t element) const {
    const std::int64_t row = width + element / tokens * tokens + token % tokens;
    return token / tokens * page_size() + (head * rows() + row) * tokens + element % tokens;
  }
};

// Writes tokens into a cache, rounded to half precision and saturated.
//
//   0  the cache
//   1  keys, float32 [tokens, key heads, width]
//   2  values, the same
//   3  the first token's position: one plain integer. Tokens that do not fit fail the run
//
// If it `starts_empty` it takes neither 0 nor 3, and makes a cache just large enough.
struct AppendPages {
  static constexpr std::string_view name = "append_pages";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  bool starts_empty = false;

  void fields(Fields& fields) { fields("starts_empty", starts_empty); }
  void infer(Operands& operands) const;
  Kernel reference(const Operands& operands) const;
  Traits traits() const { return {.updates_in_place = !starts_empty}; }
};

// One use of `PagedAttention`.
struct PagedAttentionSpec {
  PageLayout layout;
  std::int64_t tokens = 0;
  std::int64_t heads = 0;
  std::int64_t capacity = 0;
  std::int64_t window = 0;
  float scale = 1;
  std::optional<DType> position_dtype;

  std::int64_t group() const { return heads / layout.key_heads; }
  // The first query's. Fails if the queries reach past the cache.
  std::int64_t position(const Buffers& buffers) const;
  KeySpan span(std::int64_t place) const {
    return {static_cast<std::int32_t>(window > 0 ? max<std::int64_t>(place + 1 - window, 0) : 0),
            static_cast<std::int32_t>(place + 1)};
  }
};

// Causal attention, with the arithmetic of `Attention` and `scale` as its softmax's beta.
//
//   0  queries, float32 [tokens, heads, width]; a key head serves a group of neighbouring heads
//   1  the cache, which already holds these tokens
//   2  optional: the first query's position, one plain integer; by default 0
struct PagedAttention {
  static constexpr std::string_view name = "paged_attention";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  float scale = 1;
  std::int64_t window = 0;  // if not 0, a query sees only so many keys, with its own

  void fields(Fields& fields);
  void infer(Operands& operands) const;
  Kernel reference(const Operands& operands) const;
  static std::int64_t multiply_accumulates(const Operands& operands);
  PagedAttentionSpec spec(const Operands& operands) const;
};

}  // namespace kvant::core
