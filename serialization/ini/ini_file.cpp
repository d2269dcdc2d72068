#include "serialization/ini/ini_file.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "serialization/encoding.h"
#include "serialization/ini/line_parser.h"
#include "serialization/ini/words.h"

// What the manual's syntax needs around iniparser: any encoding and line ends, a comment after a
// section's name, and errors that name their line.
namespace kvant::core::ini {
namespace {

bool is_remark(std::string_view rest) { return rest.empty() || rest[0] == '#' || rest[0] == ';'; }

// Gives the trimmed lines that are not comments. One that ends in a backslash continues.
class LineReader {
 public:
  explicit LineReader(std::string_view content) : rest_(content) {
    // Each model file is tried as INI, so only one with a byte order mark is copied.
    if (rest_.substr(0, 1).find_first_of("\xef\xfe\xff") != 0) return;
    utf8_ = text_as_utf8(content);
    rest_ = utf8_;
  }

  bool next(std::string& line) {
    line.clear();
    while (!rest_.empty()) {
      const std::string_view piece = next_piece();
      if (line.empty() && is_remark(piece)) continue;
      if (line.empty()) number_ = pieces_;
      const bool continues =
          piece.ends_with('\\') && piece.find_first_of("#;") == std::string_view::npos;
      line += piece.substr(0, piece.size() - (continues ? 1 : 0));
      if (!continues) break;
    }
    return !line.empty();
  }
  std::int64_t number() const { return number_; }

 private:
  std::string_view next_piece() {
    const std::string_view piece = rest_.substr(0, rest_.find_first_of("\r\n"));
    rest_.remove_prefix(piece.size());
    if (!rest_.empty()) rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    ++pieces_;
    return trimmed(piece);
  }

  std::string utf8_;
  std::string_view rest_;
  std::int64_t pieces_ = 0;
  std::int64_t number_ = 0;
};

// Refuses what iniparser would print about or misread, and drops a comment that it would not.
std::string_view checked_line(std::string_view line) {
  require(line.find('\0') == std::string_view::npos, "it holds a zero byte; expected text");
  if (line.starts_with('[')) {
    const std::size_t end = line.find(']');
    require(end != std::string_view::npos && is_remark(trimmed(line.substr(end + 1))), "found ",
            quote(line), "; expected [name]");
    return line.substr(0, end + 1);
  }
  const std::size_t sign = line.find('=');
  require(sign != std::string_view::npos && sign > 0, "found ", quote(line),
          "; expected key = value, [name] or a comment");
  const std::string_view raw = trimmed(line.substr(sign + 1));
  if (!raw.starts_with('"') && !raw.starts_with('\'')) return line;
  const std::size_t end = raw.find(raw[0], 1);
  require(end != std::string_view::npos, "the quote in ", quote(raw), " is not closed");
  require(is_remark(trimmed(raw.substr(end + 1))), "text follows the closing quote in ", quote(raw),
          "; put the whole value in one pair of quotes");
  return line.substr(0, line.size() - raw.size() + end + 1);
}

class SectionList {
 public:
  void add(std::span<const Line> lines) {
    const std::vector<ParsedLine> parsed = parse_lines(lines);
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const std::int64_t number = lines[i].number;
      const auto add_line = [&] {
        parsed[i].is_section ? add_section(parsed[i].name, number) : add_entry(parsed[i], number);
      };
      within(add_line, "line ", number);
    }
  }

  std::vector<Section> take() { return std::move(sections_); }

 private:
  void add_section(const std::string& name, std::int64_t number) {
    require(!name.empty(), "found '[]'; expected [name]");
    if (name.size() > max_name_bytes) {
      fail(Fault::limit, "a section's name has ", name.size(), " bytes; the limit is ",
           max_name_bytes);
    }
    const auto [first, is_new] = section_lines_.emplace(lowercase(name), number);
    require(is_new, "the section [", printable(name), "] is repeated; it is also on line ",
            first->second);
    sections_.push_back({name, number});
    key_lines_.clear();
  }

  void add_entry(const ParsedLine& line, std::int64_t number) {
    Entry entry{lowercase(line.name), line.value, number};
    if (sections_.empty()) sections_.push_back({"", number});
    const auto [first, is_new] = key_lines_.emplace(entry.key, number);
    require(is_new, "the key ", quote(entry.key), " is repeated in [",
            printable(sections_.back().name), "]; it is also on line ", first->second);
    sections_.back().entries.push_back(std::move(entry));
  }

  std::vector<Section> sections_;
  std::map<std::string, std::int64_t> section_lines_;
  std::map<std::string, std::int64_t> key_lines_;  // of the last section
};

}  // namespace

const Entry* Section::find(std::string_view key) const {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const Entry& entry) { return entry.key == key; });
  return found == entries.end() ? nullptr : &*found;
}

std::vector<Section> parse(std::string_view content) {
  if (content.size() > max_file_bytes) {
    fail(Fault::limit, "it has ", content.size(), " bytes; the limit for INI is ", max_file_bytes);
  }
  constexpr std::size_t batch_size = 100;
  SectionList sections;
  LineReader lines(content);
  std::vector<Line> batch;
  for (std::string line; lines.next(line);) {
    const std::string_view checked =
        within([&] { return checked_line(trimmed(line)); }, "line ", lines.number());
    batch.push_back({std::string(checked), lines.number()});
    if (batch.size() < batch_size) continue;
    sections.add(batch);
    batch.clear();
  }
  sections.add(batch);
  return sections.take();
}

bool starts_with_section(std::string_view content) {
  std::string line;
  return LineReader(content.substr(0, max_file_bytes)).next(line) && line[0] == '[' &&
         line.find(']') != std::string::npos;
}

}  // namespace kvant::core::ini
