#include "generation/special_tokens.h"

#include <queue>
#include <span>

namespace kvant::core::generation {

SpecialTokens::SpecialTokens(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
  using enum Vocabulary::Kind;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const auto kind = vocabulary.kind(token);
    if (vocabulary.spelling(token).empty()) continue;
    if (kind == control || kind == unknown) controls_.push_back(token);
    if (kind == user_defined) user_defined_.push_back(token);
  }
  for (Tokens* list : {&controls_, &user_defined_})
    std::ranges::stable_sort(*list, {}, [&](Token token) { return vocabulary.spelling(token); });
}

// Narrows the sorted list byte by byte, as one would walk a trie.
SpecialTokens::Match SpecialTokens::match(const Tokens& sorted, std::string_view text) const {
  Match found;
  for (std::span<const Token> rest = sorted; found.common < text.size(); ++found.common) {
    const auto byte_of = [&](Token token) {
      const std::string_view spelling = vocabulary_.spelling(token);
      return found.common < spelling.size() ? spelling[found.common] & 0xff : -1;
    };
    rest = std::ranges::equal_range(rest, text[found.common] & 0xff, {}, byte_of);
    if (rest.empty()) break;
    if (vocabulary_.spelling(rest[0]).size() == found.common + 1) found.longest = rest[0];
  }
  return found;
}

std::vector<SpecialTokens::Fragment> SpecialTokens::partition(std::string_view text,
                                                              bool with_controls) const {
  struct Place {
    std::uint32_t size;
    std::uint32_t start;
    Token token;

    bool operator<(const Place& other) const {
      return size != other.size ? size < other.size : start > other.start;
    }
  };
  std::priority_queue<Place> candidates;
  const auto propose = [&](const Tokens& list, std::uint32_t start, std::size_t room) {
    const Token token = match(list, text.substr(start, room)).longest;
    if (token == no_token) return;
    candidates.push({static_cast<std::uint32_t>(vocabulary_.spelling(token).size()), start, token});
  };
  for (std::uint32_t start = 0; start < text.size(); ++start) {
    propose(user_defined_, start, text.size());
    if (with_controls && (start == 0 || text[start - 1] != text_guard))
      propose(controls_, start, text.size());
  }

  std::vector<Place> chosen;
  std::vector<bool> is_taken(text.size());
  while (!candidates.empty()) {
    const Place place = candidates.top();
    candidates.pop();
    std::uint32_t room = 0;
    while (room < place.size && !is_taken[place.start + room]) ++room;
    if (room == place.size) {
      std::fill_n(is_taken.begin() + place.start, room, true);
      chosen.push_back(place);
    } else {
      const bool is_control = vocabulary_.kind(place.token) != Vocabulary::Kind::user_defined;
      propose(is_control ? controls_ : user_defined_, place.start, room);
    }
  }
  std::ranges::sort(chosen, {}, &Place::start);

  std::vector<Fragment> fragments;
  std::size_t done = 0;
  const auto add_text_before = [&](std::size_t end) {
    std::string plain(text.substr(done, end - done));
    std::erase(plain, text_guard);
    if (!plain.empty()) fragments.push_back({.text = std::move(plain)});
  };
  for (const Place& place : chosen) {
    add_text_before(place.start);
    fragments.push_back({place.token});
    done = place.start + place.size;
  }
  add_text_before(text.size());
  return fragments;
}

std::string SpecialTokens::guarded(std::string_view text) const {
  const std::size_t end = text.find_last_not_of(" \t\n\v\f\r") + 1;  // as a template may trim it
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const Match found = match(controls_, text.substr(i));
    if (found.longest != no_token || (found.common > 0 && i + found.common >= end))
      result += text_guard;
    result += text[i];
  }
  return result;
}

}  // namespace kvant::core::generation
