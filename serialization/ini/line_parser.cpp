#include "serialization/ini/line_parser.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <charconv>
#include <memory>

#if __has_include(<iniparser/iniparser.h>)
#include <iniparser/iniparser.h>
#else
#include <iniparser.h>
#endif

#include "base/error.h"
#include "serialization/ini/words.h"
#include "serialization/open_file.h"

namespace kvant::core::ini {
namespace {

// iniparser cuts long lines, lowers names by the host's locale, merges repeated ones, and since 4.2
// drops backslashes. So it sees the punctuation, and a number for each piece of text in between.
class Placeholders {
 public:
  std::string hide(std::string_view line) {
    if (line.starts_with('[')) return text("[", hide_piece(line.substr(1, line.size() - 2)), "]");
    const std::size_t sign = line.find('=');
    std::string shown = hide_piece(line.substr(0, sign)) + "=";
    std::string_view rest = trimmed(line.substr(sign + 1));
    while (!rest.empty()) {
      // Past this length, only a closing quote can still matter.
      const std::size_t size = shown.size() < 500 || rest.size() == 1
                                   ? std::min(rest.find_first_of("#;\"'"), rest.size())
                                   : rest.size() - 1;
      shown += size == 0 ? std::string(1, rest[0]) : hide_piece(rest.substr(0, size));
      rest.remove_prefix(std::max<std::size_t>(size, 1));
    }
    return shown;
  }

  std::string restore(std::string_view shown) const {
    std::string whole;
    while (!shown.empty()) {
      std::size_t index = 0;
      const auto [end, fault] = std::from_chars(shown.begin(), shown.end(), index);
      whole += fault == std::errc() ? pieces_.at(index) : shown.substr(0, 1);
      shown.remove_prefix(end - shown.begin() + 1);
    }
    return std::string(trimmed(whole));
  }

 private:
  std::string hide_piece(std::string_view piece) {
    pieces_.push_back(piece);
    return text(pieces_.size() - 1, "_");
  }

  std::vector<std::string_view> pieces_;
};

// iniparser 4.1 reads only from a path. This one names memory. It is checked too, since iniparser
// would print its failure to open it.
std::string path_with(const OpenFile& memory, const std::string& content) {
  std::string path = text("/proc/self/fd/", memory.number());
  if (!memory.is_open() || !OpenFile(path, O_RDONLY).is_open()) {
    fail(Fault::io, "reading INI text needs two free file descriptors and a mounted /proc");
  }
  within([&] { memory.append({bytes_in(content)}); }, "a copy of the INI text in memory");
  return path;
}

}  // namespace

std::vector<ParsedLine> parse_lines(std::span<const Line> lines) {
  if (lines.empty()) return {};
  Placeholders placeholders;
  std::string content;
  for (const Line& line : lines) content += placeholders.hide(line.text) + '\n';
  const OpenFile memory(memfd_create("kvant-ini", MFD_CLOEXEC));
  const std::unique_ptr<dictionary, void (*)(dictionary*)> entries(
      iniparser_load(path_with(memory, content).c_str()), iniparser_freedict);
  if (!entries) fail(Fault::io, "iniparser could not read the text");
  // No two names are alike, so the dictionary has one entry for each line, in order.
  if (static_cast<std::size_t>(entries->n) != lines.size()) throw std::bad_alloc();
  std::vector<ParsedLine> parsed(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (entries->key[i] == nullptr) throw std::bad_alloc();
    const std::string_view name = entries->key[i];  // "section" or "section:key"
    parsed[i].is_section = name.find(':') == std::string_view::npos;
    parsed[i].name = placeholders.restore(name.substr(name.find(':') + 1));
    if (parsed[i].is_section) continue;
    if (entries->val[i] == nullptr) throw std::bad_alloc();
    parsed[i].value = placeholders.restore(entries->val[i]);
  }
  return parsed;
}

}  // namespace kvant::core::ini
