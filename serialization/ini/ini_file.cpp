#include "serialization/ini/ini_file.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "serialization/ini/value_reader.h"
#include "serialization/ini/words.h"
#include "serialization/labels/label_entries.h"

// The guard in front of iniparser. It finds sections and keys itself, so that iniparser meets no
// line that it would reject, print about, merge or cut.
namespace kvant::core::ini {
namespace {

bool is_remark(std::string_view rest) { return rest.empty() || rest[0] == '#' || rest[0] == ';'; }

// Gives the trimmed lines that are not comments. One that ends in a backslash continues.
class LineReader {
 public:
  explicit LineReader(std::string_view content) : rest_(content) {
    if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff")) {
      from_utf16_ = label_text_as_utf8(rest_);
      rest_ = from_utf16_;
    }
    if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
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

  std::string from_utf16_;
  std::string_view rest_;
  std::int64_t pieces_ = 0;
  std::int64_t number_ = 0;
};

// The value inside `raw`. iniparser would drop whatever follows a closing quote.
std::string_view value_within(std::string_view raw) {
  if (!raw.starts_with('"') && !raw.starts_with('\'')) {
    return trimmed(raw.substr(0, raw.find_first_of("#;")));
  }
  const std::size_t end = raw.find(raw[0], 1);
  require(end != std::string_view::npos, "the quote in ", quote(raw), " is not closed");
  require(is_remark(trimmed(raw.substr(end + 1))), "text follows the closing quote in ", quote(raw),
          "; put the whole value in one pair of quotes");
  return raw.substr(1, end - 1);
}

class Guard {
 public:
  void add_line(std::string_view line, std::int64_t number) {
    require(line.find('\0') == std::string_view::npos, "it holds a zero byte; expected text");
    if (line[0] == '[') {
      add_section(line, number);
    } else {
      add_entry(line, number);
    }
  }

  std::vector<Section> finish() {
    std::vector<Entry*> raw_entries;
    for (Section& section : sections_) {
      for (Entry& entry : section.entries) {
        if (suits_iniparser(entry.value)) {
          raw_entries.push_back(&entry);
        } else {
          entry.value = std::string(value_within(entry.value));
        }
      }
    }
    read_values(raw_entries);
    return std::move(sections_);
  }

 private:
  void add_section(std::string_view line, std::int64_t number) {
    const std::size_t end = line.find(']');
    const std::string_view name = trimmed(line.substr(1, end - 1));
    require(
        end != std::string_view::npos && !name.empty() && is_remark(trimmed(line.substr(end + 1))),
        "found ", quote(line), "; expected [name]");
    if (name.size() > max_name_bytes) {
      fail(Fault::limit, "a section's name has ", name.size(), " bytes; the limit is ",
           max_name_bytes);
    }
    const auto [first, is_new] = section_lines_.emplace(lowercase(name), number);
    require(is_new, "the section [", printable(name), "] is repeated; it is also on line ",
            first->second);
    sections_.push_back({std::string(name), number});
    key_lines_.clear();
  }

  void add_entry(std::string_view line, std::int64_t number) {
    const std::size_t sign = line.find('=');
    std::string key = lowercase(trimmed(line.substr(0, sign)));
    require(sign != std::string_view::npos && !key.empty(), "found ", quote(line),
            "; expected key = value, [name] or a comment");
    if (sections_.empty()) sections_.push_back({"", number});
    const auto [first, is_new] = key_lines_.emplace(key, number);
    require(is_new, "the key ", quote(key), " is repeated in [", printable(sections_.back().name),
            "]; it is also on line ", first->second);
    const std::string_view raw = trimmed(line.substr(sign + 1));
    value_within(raw);
    sections_.back().entries.push_back({std::move(key), std::string(raw), number});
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
  Guard guard;
  LineReader lines(content);
  for (std::string line; lines.next(line);) {
    within([&] { guard.add_line(line, lines.number()); }, "line ", lines.number());
  }
  return guard.finish();
}

bool starts_with_section(std::string_view content) {
  std::string line;
  return LineReader(content.substr(0, max_file_bytes)).next(line) && line[0] == '[' &&
         line.find(']') != std::string::npos;
}

}  // namespace kvant::core::ini
