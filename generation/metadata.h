#pragma once

#include <map>
#include <optional>

#include "base/error.h"

namespace kvant::core::generation {

// A model's metadata, as the GGUF importer writes it. The texts outlive all that is made from them.
class Metadata {
 public:
  using Values = std::map<std::string, std::string_view, std::less<>>;

  explicit Metadata(Values values) : values_(std::move(values)) {}

  // Each is empty if the key is absent.
  std::string_view word(std::string_view key) const {
    const auto found = values_.find(key);
    return found != values_.end() ? found->second : "";
  }
  std::optional<std::int64_t> integer(const std::string& key, std::int64_t lowest,
                                      std::int64_t highest) const;
  std::vector<float> numbers(const std::string& key) const;
  std::vector<std::string_view> strings(const std::string& key) const;

 private:
  Values values_;
};

}  // namespace kvant::core::generation
