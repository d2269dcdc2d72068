#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace kvant::core::generation {

// A list of strings that can be searched. It is sorted by hash and then by text, so strings that
// were made to collide slow it little.
class StringIndex {
 public:
  enum class Winner : std::uint8_t { first, last };  // among equal strings

  StringIndex() = default;
  StringIndex(std::vector<std::string_view> items, Winner winner) : items_(std::move(items)) {
    entries_.reserve(items_.size());
    for (std::int32_t i = 0; i < size(); ++i) entries_.push_back({hash_of(items_[i]), i});
    std::sort(entries_.begin(), entries_.end(), [&](Entry a, Entry b) {
      if (a.hash != b.hash) return a.hash < b.hash;
      const int order = items_[a.index].compare(items_[b.index]);
      if (order != 0) return order < 0;
      return winner == Winner::first ? a.index < b.index : a.index > b.index;
    });
  }

  std::int32_t size() const { return static_cast<std::int32_t>(items_.size()); }
  std::string_view operator[](std::int32_t index) const { return items_[index]; }

  // -1 if it is not there.
  std::int32_t find(std::string_view item) const {
    const std::uint32_t hash = hash_of(item);
    const auto found = std::partition_point(entries_.begin(), entries_.end(), [&](Entry entry) {
      return entry.hash != hash ? entry.hash < hash : items_[entry.index] < item;
    });
    return found != entries_.end() && items_[found->index] == item ? found->index : -1;
  }

 private:
  struct Entry {
    std::uint32_t hash;
    std::int32_t index;
  };

  static std::uint32_t hash_of(std::string_view item) {
    return static_cast<std::uint32_t>(std::hash<std::string_view>()(item));
  }

  std::vector<std::string_view> items_;
  std::vector<Entry> entries_;
};

}  // namespace kvant::core::generation
