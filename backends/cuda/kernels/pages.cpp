#include "backends/cuda/kernels/pages.h"

#include "backends/cuda/kernels/quads.h"

namespace kvant::core::cuda {
namespace {

// -1, and a fault, if the tokens do not fit.
KVANT_DEVICE std::int64_t first_position(const PageUse& use, const Addresses& addresses) {
  const void* given = addresses.at[2];
  const std::int64_t position = given != nullptr ? load_integer(use.position_dtype, given, 0) : 0;
  if (position >= 0 && position <= std::int64_t{use.capacity} - use.tokens) return position;
  *static_cast<std::int32_t*>(addresses.at[4]) = 1;
  return -1;
}

KVANT_DEVICE std::uint32_t key_head_of(const PageUse& use, std::uint32_t row) {
  return row % use.heads / (use.heads / static_cast<std::uint32_t>(use.layout.key_heads));
}

}  // namespace

KVANT_DEVICE void run(const CopyPages& kernel, const Addresses& addresses, std::uint32_t index) {
  using Words = Quad<std::uint32_t>;
  const auto* from = static_cast<const Words*>(addresses.at[0]);
  auto* to = static_cast<Words*>(addresses.at[1]);
  for (; from != to && index < kernel.quads; index += kernel.count)
    store_aligned(to + index, from != nullptr ? load_aligned<Words>(from + index) : Words{});
}
KVANT_KERNEL(CopyPages)

KVANT_DEVICE void run(const WritePages& kernel, const Addresses& addresses, std::uint32_t index) {
  const std::int64_t position = first_position(kernel, addresses);
  if (position < 0) return;
  const auto width = static_cast<std::uint32_t>(kernel.layout.width);
  const std::uint32_t head = index / width % kernel.heads;
  const std::int64_t token = position + index / width / kernel.heads;
  const auto half_of = [&](int operand) {
    return narrow_to_half(
        clamped(static_cast<const float*>(addresses.at[operand])[index], -65504.0F, 65504.0F));
  };
  auto* cache = static_cast<std::uint16_t*>(addresses.at[3]);
  cache[kernel.layout.key_at(head, token, index % width)] = half_of(0);
  cache[kernel.layout.value_at(head, token, index % width)] = half_of(1);
}
KVANT_KERNEL(WritePages)

KVANT_DEVICE void run(const ScorePages& kernel, const Addresses& addresses, std::uint32_t index) {
  const std::uint32_t row = index / kernel.capacity;
  const std::uint32_t place = index % kernel.capacity;
  const std::int64_t position = first_position(kernel, addresses);
  const auto end = static_cast<std::int32_t>(position < 0 ? 0 : position + row / kernel.heads + 1);
  const auto window = static_cast<std::int32_t>(kernel.window);
  const KeySpan span{window > 0 ? max(end - window, 0) : 0, end};
  auto* scores = static_cast<float*>(addresses.at[3]);
  if (place == 0) reinterpret_cast<KeySpan*>(scores + kernel.spans_offset / 4)[row] = span;
  if (static_cast<std::int32_t>(place) >= span.size()) return;
  const float* query = static_cast<const float*>(addresses.at[0]) + row * kernel.layout.width;
  const std::uint16_t* key = static_cast<const std::uint16_t*>(addresses.at[1]) +
                             kernel.layout.key_at(key_head_of(kernel, row), span.first + place, 0);
  float sum = 0;
  for (std::int32_t i = 0; i < kernel.layout.width; ++i)
    sum = fused_multiply_add(query[i], widen_half(key[i * PageLayout::tokens]), sum);
  scores[index] = sum;
}
KVANT_KERNEL(ScorePages)

KVANT_DEVICE void run(const SumPages& kernel, const Addresses& addresses, std::uint32_t index) {
  const auto width = static_cast<std::uint32_t>(kernel.layout.width);
  const std::uint32_t row = index / width;
  const KeySpan span = static_cast<const KeySpan*>(addresses.at[0])[row];
  const float* shares = static_cast<const float*>(addresses.at[1]) + row * kernel.capacity;
  const std::uint16_t* values = static_cast<const std::uint16_t*>(addresses.at[2]) +
                                kernel.layout.value_at(key_head_of(kernel, row), 0, index % width);
  const auto page_size = static_cast<std::uint32_t>(kernel.layout.page_size());
  constexpr auto tokens = static_cast<std::uint32_t>(PageLayout::tokens);
  float sum = 0;
  for (std::int32_t i = 0; i < span.size(); ++i) {
    const auto key = static_cast<std::uint32_t>(span.first + i);
    sum = fused_multiply_add(
        shares[i], widen_half(values[key / tokens * page_size + key % tokens * tokens]), sum);
  }
  static_cast<float*>(addresses.at[3])[index] = sum + 0.0F;
}
KVANT_KERNEL(SumPages)

}  // namespace kvant::core::cuda
