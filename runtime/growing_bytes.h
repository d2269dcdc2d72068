#pragma once

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/limits.h"

namespace kvant::core {

// Memory that only grows, by half at least, so that a growing value seldom allocates.
class GrowingBytes {
 public:
  std::byte* data() const { return bytes_.data(); }

  // Keeps the first `kept` bytes. If it fails, all stay as they were.
  std::byte* reserve(std::int64_t size, std::size_t kept = 0) {
    const auto held = static_cast<std::int64_t>(bytes_.size());
    if (size <= held) return data();
    const Bytes larger = Bytes::allocate(std::max(size, std::min(held + held / 2, max_bytes)));
    std::memcpy(larger.data(), data(), kept);
    bytes_ = larger;
    return data();
  }

  // Takes the other's memory, unless it has some already.
  void inherit(GrowingBytes& other) noexcept {
    if (bytes_.size() == 0) std::swap(bytes_, other.bytes_);
  }

 private:
  Bytes bytes_ = Bytes::allocate(0);
};

}  // namespace kvant::core
