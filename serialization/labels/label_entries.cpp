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

void append_utf8(std::string& utf8, std::uint32_t point) {
  const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr std::uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  utf8 += static_cast<char>(leads[more] | point >> 6 * more);
  for (int i = more; i-- > 0;) utf8 += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
}

// `pending` holds the first half of a surrogate pair between calls.
void append_utf16(std::string& utf8, std::uint32_t unit, std::uint32_t& pending) {
  if ((unit & 0xfc00) == 0xd800) {
    pending = unit;
    return;
  }
  const bool completes = pending != 0 && (unit & 0xfc00) == 0xdc00;
  append_utf8(utf8, completes ? 0x10000 + ((pending & 0x3ff) << 10) + (unit & 0x3ff) : unit);
  pending = 0;
}

// Reads the pieces of a JSON or Python literal.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string_view content) : rest_(content) {}

  bool skip(char mark) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(label_blanks), rest_.size()));
    const bool found = rest_.starts_with(mark);
    if (found) rest_.remove_prefix(1);
    return found;
  }

  std::optional<std::uint32_t> index() {
    const bool quoted = skip('"') || skip('\'');
    const std::optional<std::uint32_t> found = number(rest_.size(), 10);
    return !quoted || skip('"') || skip('\'') ? found : std::nullopt;
  }

  std::optional<std::string> string() {
    const char mark = skip('"') ? '"' : (skip('\'') ? '\'' : '\0');
    std::string content;
    std::uint32_t pending = 0;
    while (mark != '\0' && !rest_.empty()) {
      const char next = take();
      if (next == mark) return content;
      if (next != '\\' || rest_.empty()) {
        content += next;
      } else if (const char escaped = take(); escaped == 'u') {
        append_utf16(content, number(4, 16).value_or('?'), pending);
      } else {
        content += escaped == 'n' || escaped == 't' ? ' ' : escaped;
      }
    }
    return std::nullopt;
  }

 private:
  char take() {
    const char first = rest_.front();
    rest_.remove_prefix(1);
    return first;
  }

  std::optional<std::uint32_t> number(std::size_t most_digits, int base) {
    std::uint32_t value = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, fault] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    rest_.remove_prefix(end - rest_.data());
    return fault == std::errc() ? std::optional(value) : std::nullopt;
  }

  std::string_view rest_;
};

}  // namespace

std::string label_text_as_utf8(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) return std::string(content.substr(3));
  const bool big_endian = content.starts_with("\xfe\xff");
  if (!big_endian && !content.starts_with("\xff\xfe")) return std::string(content);
  std::string utf8;
  std::uint32_t pending = 0;
  for (std::size_t at = 2; at + 1 < content.size(); at += 2) {
    const auto high = static_cast<unsigned char>(content[big_endian ? at : at + 1]);
    const auto low = static_cast<unsigned char>(content[big_endian ? at + 1 : at]);
    append_utf16(utf8, high << 8 | low, pending);
  }
  return utf8;
}

std::vector<std::string> label_lines(std::string_view content) {
  std::vector<std::string> lines;
  while (!content.empty()) {
    const std::string_view line = content.substr(0, content.find_first_of("\r\n"));
    lines.push_back(unquoted_label(trimmed_label(line)));
    content.remove_prefix(line.size());
    if (!content.empty()) content.remove_prefix(content.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

std::optional<LabelEntry> indexed_label(std::string_view line) {
  std::uint32_t index = 0;
  const auto [end, fault] = std::from_chars(line.data(), line.data() + line.size(), index);
  const std::string_view rest = line.substr(end - line.data());
  std::string_view name = trimmed_label(rest);
  if (name.find_first_of(":,;.)=") == 0) name = trimmed_label(name.substr(1));
  if (fault != std::errc() || name.empty() || name.size() == rest.size()) return std::nullopt;
  return LabelEntry{index, unquoted_label(name)};
}

std::optional<LabelEntries> label_literal(std::string_view content) {
  LiteralScanner scanner(content);
  const bool keyed = scanner.skip('{');
  if (!keyed && !scanner.skip('[')) return std::nullopt;
  LabelEntries entries;
  while (!scanner.skip(keyed ? '}' : ']')) {
    const std::optional<std::uint32_t> index = keyed ? scanner.index() : std::nullopt;
    if (keyed && (!index || !scanner.skip(':'))) return std::nullopt;
    const std::optional<std::string> name = scanner.string();
    if (!name) return std::nullopt;
    entries.push_back({index, *name});
    scanner.skip(',');
  }
  return entries;
}

}  // namespace kvant::core
