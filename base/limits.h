#pragma once

#include <cstddef>
#include <cstdint>

// Stated in docs/limits.md.
namespace kvant::core {

inline constexpr int max_rank = 8;
inline constexpr std::int64_t max_elements = (std::int64_t{1} << 31) - 1;  // of one tensor
inline constexpr std::int64_t max_layers = 1'000'000;
inline constexpr int max_nesting = 32;               // of branches, and of JSON
inline constexpr std::size_t max_name_bytes = 1024;  // of a layer or an inner tensor
// Of one file, tensor or arena.
inline constexpr std::int64_t max_bytes = std::int64_t{1} << (sizeof(void*) == 8 ? 34 : 30);
// A constant that takes more steps to compute, and far more than it reads, is left to each run.
inline constexpr std::int64_t max_steps_of_one_fold = std::int64_t{1} << 24;
// To compute all of a model's constants, beside `folding_steps_per_weight` for each stored element.
inline constexpr std::int64_t max_folding_steps = std::int64_t{1} << 28;
inline constexpr std::int64_t folding_steps_per_weight = 16;

}  // namespace kvant::core
