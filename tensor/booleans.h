#pragma once

#include <algorithm>

#include "base/bytes.h"

namespace kvant::core {

// Whether each byte is 0 or 1.
inline bool holds_only_booleans(const Bytes& bytes) {
  const auto all = bytes.span();
  return std::all_of(all.begin(), all.end(), [](std::byte byte) { return byte <= std::byte{1}; });
}

}  // namespace kvant::core
