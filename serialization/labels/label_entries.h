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

// Trimmed, and without a spreadsheet's quotes or a separator that ends each of them. Blank lines
// are kept.
std::vector<std::string> label_lines(std::string_view content);

// If the line is like "3 dog", "3: dog" or "3,dog".
std::optional<LabelEntry> indexed_label(std::string_view line);

// The cells of a CSV row, between the first of comma, semicolon and tab that it uses.
std::vector<std::string> label_cells(std::string_view line);

}  // namespace kvant::core
