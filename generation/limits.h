#pragma once

#include <cstddef>
#include <cstdint>

// Stated in docs/limits.md.
namespace kvant::core::generation {

inline constexpr std::size_t most_list_items = std::size_t{1} << 21;  // tokens, or merges
inline constexpr std::size_t most_token_bytes = 4096;
inline constexpr std::size_t most_text_bytes = std::size_t{8} << 20;  // of a prompt
// Positions go through float32, which holds every integer up to this.
inline constexpr std::int64_t most_context_tokens = std::int64_t{1} << 24;
inline constexpr std::size_t most_stop_words = 256;
inline constexpr std::size_t most_stop_word_bytes = 256;

inline constexpr std::size_t most_template_bytes = std::size_t{256} << 10;
inline constexpr int most_template_depth = 100;
// A step of a template costs 64, and a byte that it makes or reads 1.
inline constexpr std::int64_t most_template_work = std::int64_t{1} << 28;

}  // namespace kvant::core::generation
