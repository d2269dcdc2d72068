#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// The syntax of label files.
namespace kvant::core {

struct LabelEntry {
  std::optional<std::uint32_t> index;
  std::string name;
};
using LabelEntries = std::vector<LabelEntry>;

// Drops a byte order mark, and converts the UTF-16 that one may announce.
std::string label_text_as_utf8(std::string_view content);

// Trimmed, and without a spreadsheet's quotes. Blank lines are kept.
std::vector<std::string> label_lines(std::string_view content);

// If the line is like "3 dog", "3: dog" or "3,dog".
std::optional<LabelEntry> indexed_label(std::string_view line);

// If `content` starts with a list of strings, or a dictionary from indexes to strings.
std::optional<LabelEntries> label_literal(std::string_view content);

}  // namespace kvant::core
