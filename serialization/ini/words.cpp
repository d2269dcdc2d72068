#include "serialization/ini/words.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "tensor/scalar.h"

namespace kvant::core::ini {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

template <class Number>
bool parse_whole_word(std::string_view word, Number& number) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  return error == std::errc() && end == word.end();
}

}  // namespace

std::string lowercase(std::string_view word) {
  std::string lower(word);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view word) {
  for (std::size_t before = 0; before != word.size();) {
    before = word.size();
    for (const std::string_view blank : {" ", "\t", "\r", "\n", "\v", "\f", "\xc2\xa0"}) {
      if (word.starts_with(blank)) word.remove_prefix(blank.size());
      if (word.ends_with(blank)) word.remove_suffix(blank.size());
    }
  }
  return word;
}

Words split(std::string_view list, char separator) {
  Words parts;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(separator, start), list.size());
    parts.push_back(trimmed(list.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

std::string_view nearest(std::string_view word, const Words& known) {
  constexpr std::size_t compared = 100;  // letters, to bound the work
  const std::string lower = lowercase(word.substr(0, compared));
  std::string_view best;
  std::size_t least = SIZE_MAX;
  for (const std::string_view candidate : known) {
    const std::size_t distance = edit_distance(lower, lowercase(candidate.substr(0, compared)));
    if (distance < least) best = candidate;
    least = std::min(least, distance);
  }
  return best;
}

void fail_unknown(std::string_view what, std::string_view word, const Words& known) {
  constexpr std::size_t most_listed = 6;
  std::string hint = known.empty() ? "" : text("; the nearest is ", quote(nearest(word, known)));
  if (known.size() > 1 && known.size() <= most_listed) {
    for (std::size_t i = 0; i < known.size(); ++i) {
      hint += text(i == 0 ? ", of " : ", ", printable(known[i]));
    }
  }
  fail(Fault::invalid_argument, "unknown ", what, " ", quote(word), hint);
}

std::size_t choose(std::string_view what, std::string_view word, const Words& known) {
  const std::string lower = lowercase(word);
  for (std::size_t i = 0; i < known.size(); ++i) {
    if (lowercase(known[i]) == lower) return i;
  }
  fail_unknown(what, word, known);
}

std::int64_t parse_integer(std::string_view word, std::int64_t lowest, std::int64_t highest) {
  std::int64_t number = 0;
  require(parse_whole_word(word, number) && number >= lowest && number <= highest, quote(word),
          " is not a whole number from ", lowest, " to ", highest);
  return number;
}

float parse_real(std::string_view word) {
  float number = 0;
  require(parse_whole_word(word, number) && is_finite(number), quote(word),
          " is not a finite number, such as 0.25 or 1e-5");
  return number;
}

bool parse_truth(std::string_view word) {
  const Words truths = {"false", "true", "no", "yes", "off", "on", "0", "1"};
  const auto found = std::find(truths.begin(), truths.end(), lowercase(word));
  require(found != truths.end(), quote(word), " is neither true nor false");
  return (found - truths.begin()) % 2 == 1;
}

}  // namespace kvant::core::ini
