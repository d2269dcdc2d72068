#include "serialization/labels/label_literal.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "serialization/kvant/json_tree.h"

namespace kvant::core {
namespace {

// Respells what Python writes otherwise than JSON: single quotes, \x, numbers as keys, and a comma
// at the end. The result ends with the first closing bracket.
std::string literal_as_json(std::string_view literal) {
  std::string json;
  char open_quote = '\0';
  bool in_number = false;
  for (std::size_t at = 0; at < literal.size(); ++at) {
    const char next = literal[at];
    if (open_quote == '\0') {
      const bool is_key_digit = next >= '0' && next <= '9' && json.starts_with('{');
      if (is_key_digit != in_number) json += '"';
      in_number = is_key_digit;
      if (next == '"' || next == '\'') open_quote = next;
      if (next == ']' || next == '}') return json.erase(json.size() - json.ends_with(',')) + next;
      if (static_cast<unsigned char>(next) > ' ') json += next == '\'' ? '"' : next;
    } else if (next == open_quote) {
      json += '"';
      open_quote = '\0';
    } else if (next == '\\' && ++at < literal.size()) {
      const char escaped = literal[at];
      json += escaped == '\'' ? "'" : (escaped == 'x' ? "\\u00" : std::string{next, escaped});
    } else {
      json += next == '"' ? "\\\"" : std::string{next == '\t' ? ' ' : next};
    }
  }
  return json;
}

std::string name_on_one_line(const JsonTree& value) {
  std::string name = value.string();
  std::replace_if(name.begin(), name.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return name;
}

LabelEntries entries_of_literal(const JsonTree& tree, bool is_keyed) {
  LabelEntries entries;
  if (!is_keyed) {
    for (const JsonTree& item : tree.list()) entries.push_back({{}, name_on_one_line(item)});
    return entries;
  }
  for (const auto& [key, value] : tree.members()) {
    std::uint32_t index = 0;
    const auto [end, fault] = std::from_chars(key.data(), key.data() + key.size(), index);
    if (fault != std::errc() || end != key.data() + key.size()) {
      fail(Fault::bad_file, "it has the key ", quote(key), "; expected a class's index");
    }
    entries.push_back({index, name_on_one_line(value)});
  }
  return entries;
}

}  // namespace

std::optional<LabelEntries> label_literal(std::string_view content) {
  content.remove_prefix(std::min(content.find_first_not_of(" \t\r\n"), content.size()));
  const bool is_keyed = content.starts_with('{');
  if (!is_keyed && !content.starts_with('[')) return std::nullopt;
  const std::string json = literal_as_json(content);
  try {
    return entries_of_literal(JsonTree::parse(json), is_keyed);
  } catch (const Error&) {
    // A first name may well start with a bracket, as [PAD] does, or be one.
    const bool was_meant = json.substr(1).starts_with('"') &&
                           json.find(is_keyed ? "\":" : "\",\"") != std::string::npos;
    if (was_meant) throw;
    return std::nullopt;
  }
}

}  // namespace kvant::core
