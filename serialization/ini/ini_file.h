#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kvant::core::ini {

inline constexpr std::size_t max_file_bytes = std::size_t{64} << 20;

struct Entry {
  std::string key;  // in lower case
  std::string value;
  std::int64_t line = 0;
};

struct Section {
  std::string name;  // as written; empty for the keys before the first section
  std::int64_t line = 0;
  std::vector<Entry> entries;

  const Entry* find(std::string_view key) const;
};

// The sections of an INI file, in order. Repeated sections and keys are refused, and errors name
// the line.
std::vector<Section> parse(std::string_view content);

// Whether the first line that is not a comment opens a section.
bool starts_with_section(std::string_view content);

}  // namespace kvant::core::ini
