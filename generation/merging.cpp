#include "generation/merging.h"

#include <utf8.h>

#include <cstdint>
#include <queue>

namespace kvant::core::generation {

std::vector<std::string_view> merge_characters(std::string_view text, const MergeRank& rank_of) {
  // Symbols are known by their first byte. A symbol that was joined to its left has no size.
  struct Symbol {
    std::uint32_t size = 0;
    std::uint32_t previous = 0;
  };
  struct Pair {
    float rank;
    std::uint32_t start;
    std::uint32_t size;

    bool operator<(const Pair& other) const {
      return rank != other.rank ? rank > other.rank : start > other.start;
    }
  };
  std::vector<Symbol> symbols(text.size() + 1);
  std::priority_queue<Pair> pairs;
  const auto text_of = [&](std::uint32_t start) { return text.substr(start, symbols[start].size); };
  const auto propose = [&](std::uint32_t right) {
    if (right == 0 || right == text.size()) return;
    const std::uint32_t left = symbols[right].previous;
    if (const auto rank = rank_of(text_of(left), text_of(right)))
      pairs.push({*rank, left, symbols[left].size + symbols[right].size});
  };
  for (std::uint32_t start = 0; start < text.size(); start += symbols[start].size) {
    const char* end = text.data() + start;
    utf8::unchecked::next(end);
    symbols[start].size = static_cast<std::uint32_t>(end - text.data()) - start;
    symbols[start + symbols[start].size].previous = start;
    propose(start);
  }
  while (!pairs.empty()) {
    const Pair pair = pairs.top();
    pairs.pop();
    Symbol& left = symbols[pair.start];
    Symbol& right = symbols[pair.start + left.size];
    if (right.size == 0 || left.size + right.size != pair.size) continue;  // one has changed since
    right.size = 0;
    left.size = pair.size;
    symbols[pair.start + pair.size].previous = pair.start;
    propose(pair.start);
    propose(pair.start + pair.size);
  }
  std::vector<std::string_view> pieces;
  for (std::uint32_t start = 0; start < text.size(); start += symbols[start].size)
    pieces.push_back(text_of(start));
  return pieces;
}

}  // namespace kvant::core::generation
