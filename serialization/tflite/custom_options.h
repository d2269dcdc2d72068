#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace kvant::core::tflite {

// The numbers in a FlexBuffers map.
class CustomOptions {
 public:
  explicit CustomOptions(const Bytes& bytes);

  // Booleans read as 0 and 1. Without `usual`, a missing key is an error.
  double number(std::string_view key, std::optional<double> usual = {}) const;

 private:
  std::map<std::string, std::optional<double>, std::less<>> numbers_;  // none: of another type
};

}  // namespace kvant::core::tflite
