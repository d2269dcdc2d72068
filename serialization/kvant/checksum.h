#pragma once

#include "serialization/files.h"

namespace kvant::core {

inline constexpr std::size_t checksum_digits = 16;

// The 64-bit XXH3 of the pieces joined, in lowercase hexadecimal.
std::string checksum(const ByteSpans& pieces);

}  // namespace kvant::core
