#pragma once

#include <cstdint>

namespace kvant::core {

inline constexpr int max_rank = 8;
inline constexpr std::int64_t max_elements = (std::int64_t{1} << 31) - 1;  // of one tensor
inline constexpr std::int64_t max_layers = 1'000'000;
inline constexpr int max_nesting = 32;  // of branches, and of JSON
// Of one file, tensor or arena.
inline constexpr std::int64_t max_bytes = std::int64_t{1} << (sizeof(void*) == 8 ? 34 : 30);

}  // namespace kvant::core
