#pragma once

#include <cstdint>

// Kvant's counter-based generator.
namespace kvant::core {

// With the constants of SplitMix64.
constexpr std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return bits ^ bits >> 31;
}

constexpr std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  return scrambled(key + scrambled((counter + 1) * 0x9e3779b97f4a7c15ULL));
}

}  // namespace kvant::core
