#include "generation/metadata.h"

#include <charconv>

#include "generation/limits.h"

namespace kvant::core::generation {
namespace {

// Takes a number, and the separator after it unless the text ends there.
template <class Number>
std::optional<Number> take_number(std::string_view& rest, char separator) {
  Number number{};
  const auto [end, failure] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
  rest.remove_prefix(end - rest.data());
  if (failure != std::errc{} || (!rest.empty() && rest[0] != separator)) return std::nullopt;
  rest.remove_prefix(rest.empty() ? 0 : 1);
  return number;
}

void check_item(bool is_valid, const std::string& key, std::size_t index, const char* kind) {
  if (!is_valid) fail(Fault::bad_file, "item ", index, " of the key ", quote(key), " is no ", kind);
  if (index >= most_list_items)
    fail(Fault::limit, "the key ", quote(key), " has more than ", most_list_items, " items");
}

}  // namespace

std::optional<std::int64_t> Metadata::integer(const std::string& key, std::int64_t lowest,
                                              std::int64_t highest) const {
  if (!values_.contains(key)) return std::nullopt;
  std::string_view rest = word(key);
  const auto number = take_number<std::int64_t>(rest, ' ');
  if (!number || !rest.empty() || *number < lowest || *number > highest) {
    fail(Fault::bad_file, "the key ", quote(key), " is ", quote(word(key)),
         "; expected one number from ", lowest, " to ", highest);
  }
  return number;
}

std::vector<float> Metadata::numbers(const std::string& key) const {
  std::vector<float> list;
  for (std::string_view rest = word(key); !rest.empty();) {
    const float number = take_number<float>(rest, ' ').value_or(__builtin_nanf(""));
    check_item(__builtin_isnan(number) == 0, key, list.size(), "number");
    list.push_back(number);
  }
  return list;
}

std::vector<std::string_view> Metadata::strings(const std::string& key) const {
  std::vector<std::string_view> list;
  for (std::string_view rest = word(key); !rest.empty();) {
    const std::size_t size = take_number<std::size_t>(rest, ':').value_or(SIZE_MAX);
    check_item(size <= rest.size(), key, list.size(), "string");
    if (size > most_token_bytes) {
      fail(Fault::limit, "item ", list.size(), " of the key ", quote(key), " has ", size,
           " bytes; the limit is ", most_token_bytes);
    }
    list.push_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  list.shrink_to_fit();
  return list;
}

}  // namespace kvant::core::generation
