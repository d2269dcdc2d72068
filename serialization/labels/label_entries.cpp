#include "serialization/labels/label_entries.h"

#include <algorithm>
#include <charconv>

namespace kvant::core {
namespace {

constexpr std::string_view label_blanks = " \t\r\n";

std::string_view trimmed_label(std::string_view line) {
  constexpr std::string_view no_break_space = "\xc2\xa0";
  for (std::size_t before = line.size() + 1; line.size() < before;) {
    before = line.size();
    line.remove_prefix(std::min(line.find_first_not_of(label_blanks), line.size()));
    line = line.substr(0, line.find_last_not_of(label_blanks) + 1);
    if (line.starts_with(no_break_space)) line.remove_prefix(2);
    if (line.ends_with(no_break_space)) line.remove_suffix(2);
  }
  return line;
}

// A spreadsheet quotes a cell that has a comma, and doubles the quotes inside.
std::string unquoted_label(std::string_view cell) {
  if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') return std::string(cell);
  std::string name;
  for (std::size_t at = 1; at + 1 < cell.size(); ++at) {
    name += cell[at];
    if (cell[at] != '"') continue;
    ++at;
    if (cell[at] != '"' || at + 1 == cell.size()) return std::string(cell);
  }
  return std::string(trimmed_label(name));
}

constexpr std::string_view cell_separators = ",;\t";

// A spreadsheet's empty column ends every row so, and a list in source code all rows but the last.
// A vocabulary's "," does not.
void drop_closing_separators(std::vector<std::string_view>& lines) {
  for (const char separator : {',', ';'}) {
    std::size_t closed = 0;
    std::size_t open = 0;
    for (const std::string_view line : lines) {
      if (line.empty()) continue;
      if (open > 0) ++open;  // the open one was not the last
      ++(line.ends_with(separator) ? closed : open);
    }
    if (closed == 0 || open > 1) continue;
    for (std::string_view& line : lines) {
      line = trimmed_label(line.substr(0, line.find_last_not_of(separator) + 1));
    }
  }
}

}  // namespace

std::vector<std::string> label_lines(std::string_view content) {
  std::vector<std::string_view> lines;
  while (!content.empty()) {
    const std::string_view line = content.substr(0, content.find_first_of("\r\n"));
    lines.push_back(trimmed_label(line));
    content.remove_prefix(line.size());
    if (!content.empty()) content.remove_prefix(content.starts_with("\r\n") ? 2 : 1);
  }
  drop_closing_separators(lines);
  std::vector<std::string> names(lines.size());
  std::transform(lines.begin(), lines.end(), names.begin(), unquoted_label);
  return names;
}

std::optional<LabelEntry> indexed_label(std::string_view line) {
  const bool is_quoted = line.starts_with('"');
  line.remove_prefix(is_quoted ? 1 : 0);
  std::uint32_t index = 0;
  const auto [end, fault] = std::from_chars(line.data(), line.data() + line.size(), index);
  std::string_view rest = line.substr(end - line.data());
  if (fault != std::errc() || (is_quoted && !rest.starts_with('"'))) return std::nullopt;
  rest.remove_prefix(is_quoted ? 1 : 0);
  if (rest.starts_with(".0,")) rest.remove_prefix(2);  // pandas' column of floats
  const bool is_fraction = rest.starts_with('.') && rest.find_first_of("0123456789") == 1;
  std::string_view name = trimmed_label(rest);
  if (name.find_first_of(":,;.)=") == 0) name = trimmed_label(name.substr(1));
  if (is_fraction || name.empty() || name.size() == rest.size()) return std::nullopt;
  return LabelEntry{index, unquoted_label(name)};
}

std::vector<std::string> label_cells(std::string_view line) {
  std::vector<std::string> cells;
  std::string_view separators = cell_separators;
  std::size_t start = 0;
  bool in_quotes = false;
  for (std::size_t at = 0; at <= line.size(); ++at) {
    if (at < line.size()) {
      in_quotes = in_quotes != (line[at] == '"');
      if (in_quotes || separators.find(line[at]) == std::string_view::npos) continue;
      separators = line.substr(at, 1);
    }
    cells.push_back(unquoted_label(trimmed_label(line.substr(start, at - start))));
    start = at + 1;
  }
  return cells;
}

}  // namespace kvant::core
