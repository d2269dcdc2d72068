#include "serialization/ini/keys.h"

#include <algorithm>

#include "base/limits.h"

namespace kvant::core::ini {

Ints parse_integers(std::string_view list, char separator, std::int64_t lowest,
                    std::int64_t highest) {
  Ints numbers;
  for (const std::string_view word : split(list, separator)) {
    numbers.push_back(parse_integer(word, lowest, highest));
  }
  return numbers;
}

bool Keys::has(std::string_view key) const {
  const Entry* entry = section_->find(key);
  return entry != nullptr && !trimmed(entry->value).empty();
}

const Entry& Keys::required(std::string_view key) const {
  const Entry* entry = section_->find(key);
  if (entry == nullptr || !has(key)) fail(Fault::invalid_argument, "it needs a value for ", key);
  return *entry;
}

void Keys::allow_only(const Words& lists) const {
  Words known;
  for (const std::string_view list : lists) {
    for (const std::string_view key : split(list, ' ')) known.push_back(key);
  }
  std::erase(known, "");
  for (const Entry& entry : section_->entries) {
    if (std::find(known.begin(), known.end(), entry.key) != known.end()) continue;
    within([&] { fail_unknown("key", entry.key, known); }, "line ", entry.line);
  }
}

std::size_t Keys::choice(std::string_view key, const Words& known) const {
  return read(key, [&](std::string_view value) { return choose("value", value, known); });
}

bool Keys::truth(std::string_view key, bool fallback) const {
  return has(key) ? read(key, parse_truth) : fallback;
}

float Keys::real(std::string_view key, float fallback) const {
  return has(key) ? read(key, parse_real) : fallback;
}

std::int64_t Keys::size(std::string_view key) const {
  return read(key, [](std::string_view value) { return parse_integer(value, 1, max_elements); });
}

Ints Keys::sizes(std::string_view key, std::size_t count) const {
  return read(key, [&](std::string_view value) {
    Ints list = parse_integers(value, ',', 1, max_elements);
    require(list.size() == 1 || list.size() == count, "it has ", list.size(), " values; expected ",
            count);
    list.resize(count, std::int64_t{list[0]});
    return list;
  });
}

Ints Keys::axes(std::string_view key) const {
  return read(key, [](std::string_view value) { return parse_integers(value, ',', 1, 3); });
}

Ints Keys::sample_dims(std::string_view key, bool may_infer) const {
  return read(key, [&](std::string_view value) {
    Ints dims = parse_integers(value, ':', may_infer ? -1 : 1, max_elements);
    require(dims.size() <= 4 && std::count(dims.begin(), dims.end(), 0) == 0, quote(value),
            " is not a shape; expected up to four sizes, N:C:H:W");
    dims.insert(dims.begin(), 3, 1);
    return Ints(dims.end() - 3, dims.end());
  });
}

std::string to_text(const Keys& keys) { return text("[", printable(keys.name()), "]"); }

}  // namespace kvant::core::ini
