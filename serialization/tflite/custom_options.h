#pragma once

#include <optional>
#include <string_view>

#include "base/bytes.h"

namespace kvant::core::tflite {

// The numbers in a FlexBuffers map. That library's own reader trusts its input, and the oldest
// version that we build with has no verifier.
class CustomOptions {
 public:
  explicit CustomOptions(Bytes bytes);

  // Booleans read as 0 and 1. Without `usual`, a missing key is an error.
  double number(std::string_view key, std::optional<double> usual = {}) const;

 private:
  std::uint64_t read(std::uint64_t place, std::uint64_t width) const;
  // Where the offset that is stored at `place` points.
  std::uint64_t follow(std::uint64_t place, std::uint64_t width) const;
  bool holds_key(std::uint64_t place, std::string_view key) const;
  double value(std::uint64_t index, std::string_view key) const;

  Bytes bytes_;
  std::uint64_t values_ = 0;
  std::uint64_t width_ = 0;
  std::uint64_t count_ = 0;
};

}  // namespace kvant::core::tflite
