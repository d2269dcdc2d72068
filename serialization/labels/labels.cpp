#include "serialization/labels/labels.h"

#include <algorithm>

#include "base/error.h"
#include "serialization/encoding.h"
#include "serialization/files.h"
#include "serialization/ini/words.h"
#include "serialization/labels/label_literal.h"

namespace kvant::core {
namespace {

constexpr std::size_t most_classes = 10'000'000;
constexpr std::size_t most_label_bytes = std::size_t{16} << 20;

// Indexes may leave gaps, as COCO's do, but must reach the last class. They may count from 1.
Labels place_by_index(const LabelEntries& entries, std::size_t class_count) {
  const auto [lowest, highest] =
      std::minmax_element(entries.begin(), entries.end(),
                          [](const auto& a, const auto& b) { return a.index < b.index; });
  const std::size_t last = highest->index.value_or(0);
  const std::size_t base = lowest->index != 0U && last == class_count ? 1 : 0;
  require(last + 1 - base == class_count, "its indexes run to ", last, ", but the model has ",
          class_count, " classes");
  Labels labels = numbered_labels(class_count);
  std::vector<bool> named(class_count);
  for (const LabelEntry& entry : entries) {
    const std::size_t place = entry.index.value_or(0) - base;
    require(!named[place], "the index ", place + base, " is given twice");
    named[place] = true;
    labels[place] = printable(entry.name);
  }
  return labels;
}

Labels place_in_order(const LabelEntries& entries, std::size_t class_count) {
  const bool one_off = entries.size() + 1 == class_count || entries.size() == class_count + 1;
  require(entries.size() == class_count, "it has ", entries.size(), " names, but the model has ",
          class_count, " classes",
          one_off ? "; one of them may have a 'background' class in front" : "");
  Labels labels = numbered_labels(class_count);
  for (std::size_t i = 0; i < class_count; ++i) {
    if (!entries[i].name.empty()) labels[i] = printable(entries[i].name);
  }
  return labels;
}

// In "1 star", "2 stars", "3 stars", the numbers are all that tells the names apart.
bool is_one_name_counted(const LabelEntries& entries) {
  const auto singular = [](std::string_view name) {
    return name.substr(0, name.size() - (name.ends_with('s') ? 1 : 0));
  };
  if (entries.size() < 2) return false;
  std::size_t repeats = 0;
  for (std::size_t i = 1; i < entries.size(); ++i) {
    repeats += singular(entries[i].name) == singular(entries[i - 1].name) ? 1 : 0;
  }
  return 2 * repeats >= entries.size() - 1;
}

// The last one whose heading has the first of these words that any has.
std::optional<std::size_t> column_headed(const std::vector<std::string>& headings,
                                         std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    for (std::size_t i = headings.size(); i-- > 0;) {
      if (ini::lowercase(headings[i]).find(word) != std::string::npos) return i;
    }
  }
  return std::nullopt;
}

// If the rows are a table under headings such as "index,mid,display_name". The indexes are its
// first column, or its last if the names are the first.
std::optional<LabelEntries> entries_of_table(const LabelEntries& rows) {
  if (rows.size() < 2 || indexed_label(rows[0].name)) return std::nullopt;
  const std::vector<std::string> headings = label_cells(rows[0].name);
  const auto names = column_headed(headings, {"name", "label", "class", "categor"});
  if (!names || headings.size() < 2) return std::nullopt;
  LabelEntries entries;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const std::vector<std::string> cells = label_cells(rows[i].name);
    std::optional<LabelEntry> entry;
    if (cells.size() == headings.size()) {
      entry = indexed_label(text(*names > 0 ? cells.front() : cells.back(), ",", cells[*names]));
    } else if (headings.size() == 2 && *names == 1) {
      entry = indexed_label(rows[i].name);  // a name with a comma and no quotes
    }
    if (!entry) return std::nullopt;
    entries.push_back(*entry);
  }
  return entries;
}

// A spreadsheet saves an empty row as its separators.
bool is_empty_row(std::string_view line) {
  return line.find_first_not_of(",;") == std::string::npos;
}

LabelEntries entries_of_lines(const std::vector<std::string>& lines, std::size_t class_count) {
  LabelEntries plain;
  LabelEntries filled;  // without empty rows, which in a plain list are names
  LabelEntries indexed;
  std::size_t last = 0;
  bool is_counted = true;  // each number has just a space after it
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    plain.push_back({std::nullopt, line});
    if (!is_empty_row(line)) filled.push_back(plain.back());
    if (const auto entry = indexed_label(line)) {
      indexed.push_back(*entry);
      is_counted = is_counted && line == text(entry->index.value_or(0), " ", entry->name);
      last = std::max<std::size_t>(last, entry->index.value_or(0));
    }
  }
  if (auto table = entries_of_table(filled)) return std::move(*table);
  if (plain.size() == 1 && class_count > 1) {
    LabelEntries row;
    for (const std::string& cell : label_cells(plain[0].name)) row.push_back({std::nullopt, cell});
    if (row.size() == class_count) return row;
  }
  // Names may all start with a number too, as speed limits do.
  const bool numbers_are_names =
      plain.size() == class_count &&
      (last > class_count || (is_counted && is_one_name_counted(indexed)));
  if (!indexed.empty() && indexed.size() == filled.size() && !numbers_are_names) return indexed;
  // Blank lines stand for unused classes only if nothing else fits, and they lie between names.
  if (plain.size() < class_count && lines.size() == class_count && !lines.back().empty()) {
    plain.clear();
    for (const std::string& line : lines) plain.push_back({std::nullopt, line});
  }
  return plain;
}

std::size_t classes_named(const LabelEntries& entries) {
  constexpr std::size_t highest_index = 100000;
  require(!entries.empty(), "it has no names");
  std::size_t count = entries.size();
  for (const LabelEntry& entry : entries)
    count = std::max(count, std::min<std::size_t>(entry.index.value_or(0), highest_index) + 1);
  return count;
}

bool may_hold_labels(std::string_view key) {
  for (const char* word : {"label", "Label", "names", "class", "Class", ".txt", ".json"}) {
    if (key.find(word) != std::string_view::npos) return true;
  }
  return false;
}

// Ultralytics puts the names in a dictionary with its other facts, as Hugging Face does.
std::string_view names_inside(std::string_view content) {
  for (const std::string_view key : {"\"names\":", "'names':", "\"id2label\":"}) {
    const std::size_t at = content.find(key);
    if (at != std::string_view::npos) return content.substr(at + key.size());
  }
  return content;
}

}  // namespace

Labels parse_labels(std::string_view content, ClassCount class_count) {
  if (content.size() > most_label_bytes) {
    fail(Fault::limit, "it has ", content.size(), " bytes; the limit for labels is ",
         most_label_bytes);
  }
  const std::string utf8 = text_as_utf8(content);
  if (utf8.find('\0') != std::string::npos) {
    fail(Fault::bad_file, "it is not text; expected one class name a line");
  }
  std::optional<LabelEntries> entries = label_literal(names_inside(utf8));
  if (!entries) entries = entries_of_lines(label_lines(utf8), class_count.value_or(most_classes));
  const bool indexed = !entries->empty() && entries->front().index;
  const std::size_t count = class_count ? *class_count : classes_named(*entries);
  return indexed ? place_by_index(*entries, count) : place_in_order(*entries, count);
}

Labels load_labels(const std::string& path, ClassCount class_count) {
  const Bytes bytes = read_file(path);
  return within([&] { return parse_labels(as_text(bytes.span()), class_count); }, printable(path));
}

std::optional<Labels> labels_in_metadata(const std::map<std::string, std::string>& metadata,
                                         ClassCount class_count) {
  for (const auto& [key, content] : metadata) {
    try {
      if (may_hold_labels(key)) return parse_labels(content, class_count);
    } catch (const Error&) {
      continue;  // it holds something else, or another output's names
    }
  }
  return std::nullopt;
}

Labels numbered_labels(std::size_t class_count) {
  if (class_count > most_classes) {
    fail(Fault::limit, "there are ", class_count, " classes; the limit is ", most_classes);
  }
  Labels labels(class_count);
  for (std::size_t i = 0; i < class_count; ++i) labels[i] = text("class ", i);
  return labels;
}

}  // namespace kvant::core
